"""Results on stdout."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from tfinv.interrupts import deferred
from tfinv.report.chapters import chapters
from tfinv.report.opening import Opening
from tfinv.report.profiles import Profile, TurnProfile, layer_profiles, turn_profiles
from tfinv.report.repair import RepairSummary
from tfinv.report.summary import Summary, cell, summarise, tabulate
from tfinv.results.attempts import AFTER
from tfinv.results.metrics import METRICS
from tfinv.results.results import Results, replace_results
from tfinv.results.row import Row, distinct, select
from tfinv.terminal import Console, show


def console() -> Console:
    """Returns a console that prints users' names as they are, and does not fold a piped table."""
    width = None if sys.stdout.isatty() else 120
    return Console(width=width)


def plain_table() -> Table:
    return Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)


@deferred()
def deliver(results: Results, out: Path | None, as_json: bool) -> None:
    """Neither a closed pipe, a full disk nor Ctrl-C may cost the measurement.

    So it saves first, prints even if that fails, and only then lets a signal act.
    """
    results.about["command"] = shlex.join(["tfinv", *sys.argv[1:]])
    save = replace_results if "repair" in results.about else Results.save
    try:
        report = save(results, out) if out else None
    finally:
        print_results(results, as_json)
    hint = f"Report: {report}" if report else "Add --out DIR for a report with figures."
    show(hint, file=sys.stderr)


def print_results(results: Results, as_json: bool) -> None:
    if as_json:
        show(results.to_json().rstrip())
    elif "repair" in results.about:
        _print_repair(results)
    else:
        _print_measurement(results)


def _print_measurement(results: Results) -> None:
    about, terminal = results.about, console()
    trained_on = ", ".join(about.get("trained_on", ()))
    origin = f" Trained on {trained_on}." if trained_on else ""
    terminal.print(f"Measured on {about['data']}.{origin}", style="bold")
    if about.get("partial"):
        terminal.print("These results are partial.", style="bold")
    for name, rows, _ in chapters(results.table(), {}):
        if name:
            terminal.print(f"\n{name}", style="bold underline")
        if "audit" not in about:
            _print_rows(rows, terminal)
        if not about.get("claims"):
            _print_opening(rows, about, terminal)
    if checks := about.get("checks"):
        terminal.print(f"\n{_passed(checks)}")
    if about.get("cuts"):
        terminal.print(f"\nThis is the {about['budget']} budget:", *about["cuts"], sep="\n- ")
    if about.get("claims"):
        verdicts = plain_table()
        verdicts.add_column("Claim", overflow="fold")
        verdicts.add_column("Verdict")
        for claim in about["claims"]:
            verdicts.add_row(claim["text"], claim["verdict"])
        terminal.print("", verdicts)


def _print_repair(results: Results) -> None:
    repair, terminal = RepairSummary.of(results.table(), results.about), console()
    tried, figures = plain_table(), plain_table()
    for heading in ("On validation images", "Flips", "Accuracy", "Cost", "Outcome"):
        is_text = heading in ("On validation images", "Outcome")
        tried.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for each in repair.tried:
        tried.add_row(*each, style="bold" if each.outcome == "kept" else None)
    headings = ["On test images", "Figure", "Images", "Before"]
    headings += ["After", "Change", "95% interval", "Outcome"] * repair.has_after
    for heading in headings:
        is_text = heading in ("On test images", "Figure", "Outcome")
        figures.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for line in repair.lines:
        figures.add_row(*map(str, line[: len(headings)]))
    terminal.print(*[tried, ""] * bool(repair.tried), figures, sep="\n")
    terminal.print(" ".join(repair.footnotes), style="dim")
    terminal.print(f"\n{repair.verdict}", style="bold")
    terminal.print(repair.details)
    if checks := results.about.get("checks"):
        terminal.print(_passed(checks))
    advice = results.about.get("advice", {}).get(AFTER, {})
    _print_next(advice.get("words", ""), advice.get("command", ""), terminal)


def _print_opening(rows: Sequence[Row], about: Mapping[str, Any], terminal: Console) -> None:
    opening = Opening.of(rows, about)
    if "audit" in about and opening.glance:
        table = plain_table()
        table.add_column()
        for heading in opening.glance.headings:
            table.add_column(heading, justify="right", overflow="fold")
        for name, shares in opening.glance.lines.items():
            table.add_row(name, *(share.text for share in shares))
        terminal.print("", table)
        terminal.print(opening.glance.caption, style="dim")
    terminal.print(f"\n{opening.verdict}", style="bold")
    _print_next(opening.advice, opening.command, terminal)


def _passed(checks: Sequence[Mapping[str, Any]]) -> str:
    return f"{sum(check['passed'] for check in checks)} of {len(checks)} checks passed."


def _print_next(words: str, command: str, terminal: Console) -> None:
    if words:
        terminal.print(f"Next: {words}")
    if command:
        terminal.print(f"  {command}", soft_wrap=True)


def _print_rows(rows: Sequence[Row], terminal: Console) -> None:
    summary = summarise(rows)
    by_class = [row for row in rows if row.class_name is not None]
    for heading, table in (
        ("Model", summary),
        ("Misclassified", tabulate(select(rows, subset="misclassified"), lambda row: row.model)),
        ("Class", tabulate(by_class, lambda row: f"{row.model}: {row.class_name}")),
    ):
        if table.sections:
            terminal.print("", _metrics_table(heading, table))
    for note in summary.footnotes:
        terminal.print(note, style="dim")
    if not summary.sections:  # an inspection; beside an evaluation, the report has the layers
        for model, profile in layer_profiles(rows).items():
            terminal.print("", _profile_table(model, profile))
        for model, turn_profile in turn_profiles(rows).items():
            terminal.print("", _turn_table(model, turn_profile))
    if homogeneity := select(rows, metric="local_homogeneity"):
        terminal.print("", _homogeneity_table(homogeneity))


def _metrics_table(heading: str, summary: Summary) -> Table:
    with_intervals = len(summary.metrics) == 1
    table = plain_table()
    table.add_column(heading, overflow="fold")
    for name in [
        *(METRICS[key].title for key in summary.metrics),
        *["95% interval"] * with_intervals,
    ]:
        table.add_column(name, justify="right", overflow="fold")
    for section in summary.sections:
        table.add_row(section.title, style="bold")
        for name, cells in section.cells.items():
            texts = [cells[metric].value if metric in cells else "" for metric in summary.metrics]
            texts += [figure.interval for figure in cells.values() if with_intervals]
            table.add_row(f"  {name}", *texts)
    return table


def _profile_table(model: str, profile: Profile) -> Table:
    table = plain_table()
    table.add_column(f"Layer of {model}", overflow="fold")
    for name in ("Stride", "Similarity", "Movement"):
        table.add_column(name, justify="right")
    table.add_column()
    for line in profile.lines:
        figures = (f"{line.stride:g}", line.similarity.value, line.movement.value)
        mark = "<- breaks most" if line.breaks else ""
        table.add_row(line.name, *figures, mark, style="bold" if line.breaks else None)
    return table


def _turn_table(model: str, profile: TurnProfile) -> Table:
    table = plain_table()
    table.add_column(f"Layer of {model}", overflow="fold")
    table.add_column("Turn error", justify="right")
    table.add_column()
    for line in profile.lines:
        mark = "<- breaks first" if line.breaks else ""
        table.add_row(line.name, line.error.value, mark, style="bold" if line.breaks else None)
    return table


def _homogeneity_table(rows: Sequence[Row]) -> Table:
    table = plain_table()
    table.add_column("Homogeneity by window")
    for window in distinct(rows, "range"):
        table.add_column(str(window), justify="right")
    for name in distinct(rows, "layer"):
        table.add_row(name, *(cell(row).value for row in select(rows, layer=name)))
    return table
