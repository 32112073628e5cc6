"""A repaired model in its original's format, with that one's inputs and outputs."""
