"""An audit's report as JUnit XML and as a short summary in Markdown, which CI services show."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from tfinv.report.breakdowns import part_of
from tfinv.report.opening import Opening
from tfinv.report.summary import Cell, Summary, cell
from tfinv.report.task_findings import task_findings
from tfinv.report.view import Chapter, Report
from tfinv.results.metrics import metric_named
from tfinv.results.results import Results
from tfinv.results.row import Row, at_curve_ends, overall, select
from tfinv.results.verdicts import is_main
from tfinv.spelling import escaped

_IN_THE_SUMMARY = ("accuracy", "accuracy_by_image", "true_overlap", "recall")


def junit_xml(report: Report) -> str:
    """Has a test for each check, and one for each model that holds its figures."""
    suite = ElementTree.Element("testsuite", name="tfinv audit")

    def add(model: str, name: str, tag: str, text: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=_xml(model), name=_xml(name))
        message = {} if tag == "system-out" else {"message": _xml(text)}
        ElementTree.SubElement(case, tag, message).text = _xml(text)

    found = report.results.verdicts
    for model in report.record.audit:
        own = select(at_curve_ends(overall(report.results.figures)), model=model)
        if report.record.partial:
            add(model, "measured", "error", "The audit was interrupted.")
        elif model in found and (doubt := found[model].doubt):
            add(model, "measured", "skipped", f"There is no verdict. {doubt.in_full}")
        else:
            add(model, "measured", "system-out", "\n".join(map(_line, own)))
    for check in report.record.checks:
        tag = "system-out" if check.passed else "failure"
        add(check.model, f"{check.kind}: {check.name}", tag, check.detail)
    for attribute, path in (("tests", "*"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(attribute, str(len(suite.findall(path))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def _line(row: Row) -> str:
    figure = cell(row)
    line = f"{metric_named(row.metric, row.output).title} ({row.condition}): {figure.value}"
    if is_main(row) and not row.task.classifies:
        line += f" of the {row.task.unit} in" if row.task.moves_with_image else " of"
        line += f" {row.n:,} images"
    return ", ".join(filter(None, [line, figure.limits]))


def markdown_summary(report: Report) -> str:
    results = report.results
    record = report.record
    opening = Opening.of(results)
    has_doubt = any(verdict.doubt for verdict in results.verdicts.values())
    rows = [row for row in results.figures if (row.metric in _IN_THE_SUMMARY or is_main(row))]
    rows = [row for row in rows if not part_of(row)]
    brief = Chapter("", Results(rows, record=record))
    notes = [note for table in (*brief.summaries, *brief.apart) for note in table.footnotes]
    findings = dict.fromkeys([*task_findings(results), *brief.findings])
    blocks = [
        f"## Audit of {_text(', '.join(record.audit))} on {_text(record.data)}",
        _text(f"{opening.verdict} {opening.advice.words if has_doubt else ''}"),
        *map(_text, opening.remarks),
        _checks(len(record.failed_checks), len(record.checks)),
        "\n".join(f"- {_text(check.detail)}" for check in record.failed_checks),
        *(f"> {_text(note)}" for note in report.caveats),
        *("\n".join(_table(table)) for table in brief.summaries),
        *("\n".join(_table(table, "Not judged")) for table in brief.apart),
        " ".join([*map(_text, notes), "Brackets hold 95% intervals."]) * bool(rows),
        "\n".join(f"- {_text(finding)}" for finding in findings),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _checks(failed: int, count: int) -> str:
    if failed:
        return f"**{failed} of {count} checks failed.**"
    return f"**All {count} checks passed.**" if count else ""


def _table(summary: Summary, heading: str = "Images") -> Iterator[str]:
    yield f"| {heading} | Model | {' | '.join(summary.titles)} |"
    yield "|---|---|" + "--:|" * len(summary.metrics)
    for section in summary.sections:
        for model, cells in section.cells.items():
            figures = (cells.get(metric) for metric in summary.metrics)
            texts = (_figure(each) if each else "" for each in figures)
            yield f"| {_text(section.title)} | {_text(model)} | {' | '.join(texts)} |"


def _figure(figure: Cell) -> str:
    return ", ".join(filter(None, [f"{figure.value} ({figure.interval})", figure.limits]))


def _text(text: str) -> str:
    """Escapes what Markdown would read as markup, a mention or the end of a table's cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$@#!]", r"\\\g<0>", " ".join(text.split()))


def _xml(text: str) -> str:
    """Replaces the characters that XML cannot hold, even escaped."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\ufffd", escaped(text))
