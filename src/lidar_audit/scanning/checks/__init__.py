"""The checks that `scan` makes."""
