"""The fit loop, which `train` and `fix` share, and what it runs on."""
