"""Boxes, overlap and voxels."""
