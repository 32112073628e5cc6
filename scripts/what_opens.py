"""Writes docs/what-opens.md from what the matrix's last run left in build/matrix."""

import json
from itertools import groupby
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
tfinv gave the tool's own scores, or its own images, labels and splits, unless the entry has a note.
`make test-matrix` does all that again, and writes this page.
[Your own model](models.md) and [Data](data.md) have the options, and say what is refused and why.
"""


def section(title, entries):
    def place(entry):
        return entry["producer"], entry["form"], entry["remark"]

    if failed := [entry for entry in entries if entry["outcome"] != "passed"]:
        raise SystemExit(f"The page needs every entry to pass, and this did not: {failed[0]}")
    producers = list(dict.fromkeys(entry["producer"] for entry in entries))
    places = dict.fromkeys(map(place, entries))
    order = sorted(places, key=lambda each: producers.index(each[0]))
    lines = [f"## {title}", "", "| Written by | As | Tried | Note |", "|---|---|---|---|"]
    for (producer, form, remark), alike in groupby(
        sorted(entries, key=lambda entry: order.index(place(entry))), place
    ):
        examples = "; ".join(entry["example"] for entry in alike)
        lines.append(f"| {producer} | {form} | {examples} | {remark} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sections = [
        section(title, json.loads((ROOT / "build" / "matrix" / f"{name}.json").read_text()))
        for name, title in SECTIONS.items()
    ]
    (ROOT / "docs" / "what-opens.md").write_text("\n".join([OPENING, *sections]), "utf-8")
