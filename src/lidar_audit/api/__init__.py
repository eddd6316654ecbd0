"""The public functions. `lidar_audit` offers each under its own name."""
