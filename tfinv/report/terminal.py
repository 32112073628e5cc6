"""A report as text and tables for the terminal."""

import sys
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence

from rich import box
from rich.table import Table

from tfinv.report.opening import Glance
from tfinv.report.profiles import HOMOGENEITY_TERMS, ROTATION_TERMS, SHIFT_TERMS, Profile
from tfinv.report.repair import RepairSummary
from tfinv.report.resizers import ResizerTable
from tfinv.report.summary import Summary, cell, tabulate
from tfinv.report.task_findings import task_findings
from tfinv.report.view import Chapter, Report
from tfinv.results.record import AFTER, Advice, StudyRecord
from tfinv.results.results import Results
from tfinv.results.row import Row
from tfinv.terminal import Console


def console() -> Console:
    """Returns a console that prints users' names as they are, and does not fold a piped table."""
    width = None if sys.stdout.isatty() else 120
    return Console(width=width)


def plain_table(headings: Iterable[str] = (), of_text: Collection[str] = ()) -> Table:
    """The first column and those `of_text` are set to the left, and figures to the right."""
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        is_text = index == 0 or heading in of_text
        table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    return table


def print_report(results: Results) -> None:
    """Prints to stdout."""
    report = Report(results)
    if report.repair:
        _print_repair(report, report.repair, console())
    else:
        _print_measurement(report, console())


def _print_measurement(report: Report, terminal: Console) -> None:
    record = report.record
    terminal.print(report.origin, style="bold")
    if record.partial:
        terminal.print("These results are partial.", style="bold")
    elif record.out_of_time:
        terminal.print("The minutes ran out, so these figures rest on fewer images.", style="bold")
    for chapter in report.chapters:
        if chapter.name:
            terminal.print(f"\n{chapter.name}", style="bold underline")
        if record.kind != "audit":
            _print_figures(chapter, terminal)
        elif glance := chapter.opening.glance:
            terminal.print("", _glance_table(glance))
            terminal.print(glance.caption, style="dim")
        if not report.verdict_on_claims:
            terminal.print(f"\n{chapter.opening.verdict}", style="bold")
            for remark in (*task_findings(chapter.results), *chapter.opening.remarks):
                terminal.print(remark)
            _print_resizing(chapter.resizers, terminal)
            _print_advice(chapter.opening.advice, terminal)
    if record.checks:
        terminal.print(f"\n{report.checks_passed}.")
    if record.study:
        _print_claims(record.study, terminal)


def _print_figures(chapter: Chapter, terminal: Console) -> None:
    summaries = [
        *(("Model", summary) for summary in chapter.summaries),
        ("Misclassified", chapter.misclassified),
        ("Class", tabulate(chapter.class_rows, lambda row: f"{row.model}: {row.class_name}")),
        *((f"{each.column} of {each.model}", each.table) for each in chapter.breakdowns),
    ]
    for heading, summary in summaries:
        if summary.sections:
            terminal.print("", _metrics_table(heading, summary))
    for note in dict.fromkeys(note for _, summary in summaries for note in summary.footnotes):
        terminal.print(note, style="dim")
    if not chapter.summaries:  # beside other figures, only the page has the layers
        shifts = [_profile_table(*each) for each in chapter.layer_profiles.items()]
        _print_explained(shifts, SHIFT_TERMS, terminal)
        rotations = [_rotation_table(*each) for each in chapter.rotation_profiles.items()]
        _print_explained(rotations, ROTATION_TERMS, terminal)
    if homogeneity := chapter.homogeneity:
        _print_explained([_homogeneity_table(homogeneity)], HOMOGENEITY_TERMS, terminal)


def _print_explained(tables: Sequence[Table], terms: Sequence[str], terminal: Console) -> None:
    for table in tables:
        terminal.print("", table)
    if tables:
        terminal.print(*terms, sep="\n", style="dim")


def _print_claims(study: StudyRecord, terminal: Console) -> None:
    if study.cuts:
        terminal.print(f"\nThis is the {study.budget} budget:", *study.cuts, sep="\n- ")
    if study.missing:
        lead = "\nRuns are missing. These have no record yet:"
        terminal.print(lead, *study.missing, sep="\n- ")
    if study.claims:
        table = plain_table(["Claim", "Verdict"], of_text=["Verdict"])
        for claim in study.claims:
            table.add_row(claim.text, claim.verdict)
        terminal.print("", table)


def _print_repair(report: Report, repair: RepairSummary, terminal: Console) -> None:
    if repair.tried:
        changes, quality = repair.words.changes.capitalize(), repair.words.quality.capitalize()
        headings = ["On validation images", changes, quality, "Cost", "Outcome"]
        tried = plain_table(headings, of_text=["Outcome"])
        for each in repair.tried:
            tried.add_row(*each, style="bold" if each.outcome == "kept" else None)
        terminal.print(tried, "", sep="\n")
    headings = ["On test images", "Figure", "Images", "Before"]
    headings += ["After", "Change", "95% interval", "Outcome"] * repair.has_after
    figures = plain_table(headings, of_text=["Figure", "Outcome"])
    for line in (*repair.lines, *repair.classes):
        figures.add_row(*map(str, line[: len(headings)]))
    terminal.print(figures)
    terminal.print(" ".join(repair.footnotes), style="dim")
    terminal.print(f"\n{repair.verdict}", style="bold")
    terminal.print(repair.details)
    if report.record.checks:
        terminal.print(f"{report.checks_passed}.")
    _print_advice(report.record.advice.get(AFTER, Advice()), terminal)


def _print_resizing(tables: Sequence[ResizerTable], terminal: Console) -> None:
    """Only where resizers were named, and for the first model. The page always has these lines."""
    for table in [each for each in tables if each.is_judged and each.remedies][:1]:
        terminal.print(table.reference)
        for title, code in table.remedies.items():
            terminal.print(f"\n{title}:", style="bold")
            terminal.print(textwrap.indent(code, "  "), soft_wrap=True)
        terminal.print()


def _print_advice(advice: Advice, terminal: Console) -> None:
    if advice.words:
        terminal.print(f"Next: {advice.words}")
    if advice.command:
        terminal.print(f"  {advice.command}", soft_wrap=True)


def _glance_table(glance: Glance) -> Table:
    """Its parts share columns, so that the figures of one model stand under each other."""
    columns = max(len(part.headings) for part in glance.parts)
    table = plain_table([""] * (1 + columns))
    table.show_header = False
    for part in glance.parts:
        table.add_row(part.title, *part.headings, style="bold")
        for name, shares in part.lines.items():
            if columns == 1:  # a note has room beside its figure
                texts = [shares[0].text, *filter(None, [shares[0].note])]
            else:
                texts = [f"{share.text}\n{share.note}".strip() for share in shares]
            table.add_row(f"  {name}", *texts)
        table.add_section()
    return table


def _metrics_table(heading: str, summary: Summary) -> Table:
    with_intervals = len(summary.metrics) == 1
    lines = [cells for section in summary.sections for cells in section.cells.values()]
    columns = []  # each one's title, its metric, and which part of that cell it shows
    for metric, title in zip(summary.metrics, summary.titles, strict=True):
        for name, part in ((title, "value"), ("Floor", "floor"), ("Fragile from", "line")):
            if any(getattr(cells.get(metric), part, "") for cells in lines):
                columns.append((name, metric, part))
    titles = [title for title, _, _ in columns]
    table = plain_table([heading, *titles, *["95% interval"] * with_intervals])
    for section in summary.sections:
        table.add_row(section.title, style="bold")
        for name, cells in section.cells.items():
            texts = [getattr(cells.get(metric), part, "") for _, metric, part in columns]
            texts += [figure.interval for figure in cells.values() if with_intervals]
            table.add_row(f"  {name}", *texts)
    return table


def _profile_table(model: str, profile: Profile) -> Table:
    headings = [f"Layer of {model}", "Stride (px)", "Similarity", "Movement", "Expected", ""]
    table = plain_table(headings, of_text=[""])
    for line in profile.lines:
        figures = (f"{line.stride:g}", *(each.value for each in line.cells), line.expected_movement)
        mark = line.remark and f"<- {line.remark}"
        table.add_row(line.name, *figures, mark, style="bold" if line.breaks else None)
    return table


def _rotation_table(model: str, profile: Profile) -> Table:
    table = plain_table([f"Layer of {model}", "Rotation error", ""], of_text=[""])
    for line in profile.lines:
        mark = line.remark and f"<- {line.remark}"
        table.add_row(line.name, line.cells[0].value, mark, style="bold" if line.breaks else None)
    return table


def _homogeneity_table(by_filter: Mapping[str, Sequence[Row]]) -> Table:
    windows = dict.fromkeys(
        f"{row.range}x{row.range}" for rows in by_filter.values() for row in rows
    )
    table = plain_table(["Homogeneity by window", *windows])
    for name, rows in by_filter.items():
        table.add_row(name, *(cell(row).value for row in rows))
    return table
