"""One adapter for each framework. They are listed in `table.py`."""
