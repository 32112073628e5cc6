"""Results on stdout."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from tfinv.report.summary import METRIC_NAMES, summarise

if TYPE_CHECKING:
    from tfinv.report.results import Results


def console() -> Console:
    """Returns a console that prints users' names as they are, and does not fold a piped table."""
    width = None if sys.stdout.isatty() else 120
    return Console(markup=False, emoji=False, highlight=False, width=width)


def plain_table() -> Table:
    return Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)


def deliver(results: "Results", out: Path | None, as_json: bool) -> None:
    """Saves first: a reader that closes the pipe must not cost the measurement."""
    results.about["command"] = shlex.join(["tfinv", *sys.argv[1:]])
    report = results.save(out) if out else None
    if as_json:
        print(results.to_json(), end="")
    else:
        _print_summary(results)
    hint = f"Report: {report}" if report else "Add --out DIR for a report with figures."
    print(hint, file=sys.stderr)


def _print_summary(results: "Results") -> None:
    summary = summarise(results.rows)
    with_intervals = len(summary.metrics) == 1
    table = plain_table()
    table.add_column("Test")
    table.add_column("Model", overflow="fold")
    for heading in [*map(METRIC_NAMES.get, summary.metrics), *["95% interval"] * with_intervals]:
        table.add_column(heading or "", justify="right", no_wrap=True)
    for section in summary.sections:
        for index, (model, cells) in enumerate(section.cells.items()):
            texts = [cells[metric].value if metric in cells else "" for metric in summary.metrics]
            texts += [cell.interval for cell in cells.values() if with_intervals]
            table.add_row("" if index else section.title, model, *texts)
        table.add_section()

    terminal = console()
    trained_on = ", ".join(results.about["trained_on"])
    origin = f" Trained on {trained_on}." if trained_on else ""
    terminal.print(f"Measured on {results.about['data']}.{origin}\n", style="bold")
    terminal.print(table)
    if summary.footnotes:
        terminal.print("", *summary.footnotes, sep="\n", style="dim")
