"""Parts that detectors are built from."""
