"""`tfinv fix`: one file a remedy, the search among them, and the proof of what is kept."""
