"""The KITTI object layout, in and out."""
