"""Manifests, poisoned views of a data set, and poisoned copies on disk."""
