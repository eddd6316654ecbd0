"""Ray-cast street scenes."""
