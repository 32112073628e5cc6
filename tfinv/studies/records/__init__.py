"""The record that a run leaves: how it is made, stored and found, and joined with others."""
