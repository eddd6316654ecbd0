"""Mirage's first two phases: a surrogate detector, and a trigger optimised against it."""
