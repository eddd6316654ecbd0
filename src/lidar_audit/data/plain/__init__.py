"""Scans and boxes with no camera, as in OpenPCDet's layout for custom data."""
