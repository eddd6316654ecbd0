"""nuScenes, and other data sets with its tables."""
