"""The measures that a protocol asks for, and the GTI test."""
