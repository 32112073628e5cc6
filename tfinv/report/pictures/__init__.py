"""The pictures of a page: charts of rows, and images of arrays."""
