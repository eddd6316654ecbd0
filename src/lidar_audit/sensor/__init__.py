"""The LiDAR's beams and what they hit."""
