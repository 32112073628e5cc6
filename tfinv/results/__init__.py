"""Results: their rows, their record and their files, and the verdicts and tests on them."""
