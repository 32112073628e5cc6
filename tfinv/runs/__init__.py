"""The run folder: its settings, its record and the card of its model."""
