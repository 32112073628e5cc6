"""The readers: one class for each kind of data, listed in `table.READERS`."""
