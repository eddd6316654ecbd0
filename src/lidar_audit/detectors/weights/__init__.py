"""Weights: where they come from, and how other toolkits name them."""
