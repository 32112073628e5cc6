"""An audit as JUnit XML and as a short Markdown summary, which CI services show."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

from tfinv.report.findings import findings
from tfinv.report.opening import Opening, caveats
from tfinv.report.summary import Summary, cell, summarise, summarise_apart
from tfinv.results.metrics import METRICS
from tfinv.results.row import Row, at_curve_ends, overall
from tfinv.results.verdicts import verdicts

_IN_THE_SUMMARY = ("accuracy", "accuracy_by_image", "ptop1")


def junit_xml(rows: Sequence[Row], about: Mapping[str, Any]) -> str:
    """Has a test for each check, and one for each model that holds its figures."""
    suite = ElementTree.Element("testsuite", name="tfinv audit")

    def add(model: str, name: str, tag: str, text: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=_xml(model), name=_xml(name))
        message = {} if tag == "system-out" else {"message": _xml(text)}
        ElementTree.SubElement(case, tag, message).text = _xml(text)

    found = verdicts(rows, about)
    for model in about["audit"]:
        own = [row for row in at_curve_ends(overall(rows)) if row.model == model]
        lines = (f"{METRICS[r.metric].title} ({r.condition}): {cell(r).value}" for r in own)
        if about.get("partial"):
            add(model, "measured", "error", "The audit was interrupted.")
        elif model in found and (doubt := found[model].doubt):
            add(model, "measured", "skipped", f"There is no verdict. {doubt.in_full}")
        else:
            add(model, "measured", "system-out", "\n".join(lines))
    for check in about.get("checks", ()):
        tag = "system-out" if check["passed"] else "failure"
        add(check["model"], f"{check['kind']}: {check['name']}", tag, check["detail"])
    for attribute, path in (("tests", "*"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(attribute, str(len(suite.findall(path))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def markdown_summary(rows: Sequence[Row], about: Mapping[str, Any]) -> str:
    checks = about.get("checks", [])
    failed = [check["detail"] for check in checks if not check["passed"]]
    verdict = f"**{len(failed)} of {len(checks)} checks failed.**" if failed else ""
    opening = Opening.of(rows, about)
    has_doubt = any(each.doubt for each in verdicts(rows, about).values())
    rows = [row for row in rows if row.metric in _IN_THE_SUMMARY]
    summary = summarise(rows, is_audit=True)
    blocks = [
        f"## Audit of {_text(', '.join(about['audit']))} on {_text(about['data'])}",
        _text(f"{opening.verdict} {opening.advice if has_doubt else ''}"),
        verdict or (f"**All {len(checks)} checks passed.**" if checks else ""),
        "\n".join(f"- {_text(detail)}" for detail in failed),
        *(f"> {_text(note)}" for note in caveats(about)),
        "\n".join(_table(summary)),
        "\n".join(_table(summarise_apart(rows), "May change the class")),
        " ".join([*summary.footnotes, "Brackets hold 95% intervals."]),
        "\n".join(f"- {_text(finding)}" for finding in findings(rows, about)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(summary: Summary, heading: str = "Images") -> Iterator[str]:
    if summary.sections:
        yield f"| {heading} | Model | {' | '.join(METRICS[key].title for key in summary.metrics)} |"
        yield "|---|---|" + "--:|" * len(summary.metrics)
    for section in summary.sections:
        for model, cells in section.cells.items():
            figures = (cells.get(metric) for metric in summary.metrics)
            texts = (f"{each.value} ({each.interval})" if each else "" for each in figures)
            yield f"| {section.title} | {_text(model)} | {' | '.join(texts)} |"


def _text(text: str) -> str:
    """Escapes what Markdown would read as markup, a mention or the end of a table's cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$@#!]", r"\\\g<0>", " ".join(text.split()))


def _xml(text: str) -> str:
    """Replaces the characters that XML cannot hold, even escaped."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)
