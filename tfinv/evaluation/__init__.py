"""The driver of a measurement, its protocols, and the measures that they ask for."""
