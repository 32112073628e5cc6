"""The table of results: its rows, its metrics, and how to pick from it."""
