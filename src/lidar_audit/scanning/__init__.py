"""Finding tampered frames, with no model and no clean reference."""
