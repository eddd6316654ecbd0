"""Showing known triggers to a finished model."""
