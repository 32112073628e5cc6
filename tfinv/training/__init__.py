"""The fit loop, its checkpoints and its devices."""
