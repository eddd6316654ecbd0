"""Data sets: reading, writing, simulating and inspecting them."""
