"""Tables: their formats, what their columns hold, and those that hold the images themselves."""
