"""Earlier formats of `results.json` and of a run's `measured.json`."""

RESULTS_STEPS = ()
MEASURED_STEPS = ()
