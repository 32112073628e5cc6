"""Hands results to the user of a command: into their folder, and onto stdout."""

import shlex
import sys
from pathlib import Path

from tfinv.interrupts import deferred
from tfinv.report.terminal import print_report
from tfinv.results.results import Results, replace_results
from tfinv.terminal import show


@deferred()
def deliver(results: Results, out: Path | None, as_json: bool) -> None:
    """Neither a closed pipe, a full disk nor Ctrl-C may cost the measurement.

    So it saves first, prints even if that fails, and only then lets a signal act.
    """
    results.record.command = shlex.join(["tfinv", *sys.argv[1:]])
    save = replace_results if results.record.kind == "repair" else Results.save
    try:
        report = save(results, out) if out else None
    finally:
        print_results(results, as_json)
    hint = f"Report: {report}" if report else "Add --out DIR for a report with figures."
    show(hint, file=sys.stderr)


def print_results(results: Results, as_json: bool) -> None:
    if as_json:
        show(results.to_json().rstrip())
    else:
        print_report(results)
