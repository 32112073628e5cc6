"""Reports: one view of results, rendered as a page, as terminal text and as files for CI."""
