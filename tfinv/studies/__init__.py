"""Grids of runs from a TOML file, trained once each, measured, and set beside published figures."""
