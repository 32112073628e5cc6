"""Writes docs/what-opens.md from what the matrix's last run left in build/matrix."""

import json
from pathlib import Path

ROOT = Path(__file__).parents[1]
SECTIONS = {
    "test_keras": "Keras",
    "test_hub": "timm and transformers",
    "test_pytorch": "PyTorch",
    "test_litert": "LiteRT",
    "test_data": "Data sets",
}
OPENING = """# What opens

<!-- Written by `make test-matrix`. Edit scripts/what_opens.py, not this file. -->

For each entry below, the real tool saved a small model with random weights or a small data set.
tfinv gave the tool's own scores, or its own images, labels and splits. What a tool cannot itself
save is left out.
`make test-matrix` does all that again, and writes this page.
[Your own model](models.md) and [Data](data.md) have the options, and say what is refused and why.
"""


def section(title, entries):
    """Examples share a row if the same tools saved them in the same forms."""
    if failed := [entry for entry in entries if entry["outcome"] != "passed"]:
        raise SystemExit(f"The page needs every entry to pass, and this did not: {failed[0]}")
    by_example = grouped((entry["example"], entry) for entry in entries)
    by_ways = grouped((ways_of(own), example) for example, own in by_example.items())
    rows = [f"| {'; '.join(examples)} | {ways} |" for ways, examples in by_ways.items()]
    return "\n".join([f"## {title}", "", "| Tried | Saved by, and as |", "|---|---|", *rows, ""])


def ways_of(entries):
    producers = grouped(((each["form"], each["remark"]), each["producer"]) for each in entries)
    forms = grouped(((joined(own), remark), form) for (form, remark), own in producers.items())
    return "<br>".join(
        f"**{names}**: {'; '.join(own)}" + f". {remark}" * bool(remark)
        for (names, remark), own in forms.items()
    )


def joined(producers):
    """Names each tool once, before its versions."""
    versions = grouped(producer.rsplit(" ", 1) for producer in producers)
    return ", ".join(f"{tool} {', '.join(own)}" for tool, own in versions.items())


def grouped(pairs):
    groups = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


if __name__ == "__main__":
    sections = [
        section(title, json.loads((ROOT / "build" / "matrix" / f"{name}.json").read_text()))
        for name, title in SECTIONS.items()
    ]
    (ROOT / "docs" / "what-opens.md").write_text("\n".join([OPENING, *sections]), "utf-8")
