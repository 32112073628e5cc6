"""Label files as people have them: the name of each output, and what else data may call it."""

import ast
import importlib.metadata
import importlib.util
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tfinv.data.images.arrays import MOST_CLASSES
from tfinv.data.text import plain_text, read_text
from tfinv.errors import InputError, first_line, warn
from tfinv.files import PathLike
from tfinv.loading.label_table import is_count, is_table, table_lines

if TYPE_CHECKING:
    from tfinv.runs.card import Card

IMAGENET_CLASSES = 1000
BACKGROUND = "background"
LARGEST_LABEL_FILE_BYTES = 16 * 2**20

_FENCED = re.compile(r"^(```+|~~~+)[^\n]*\n(?P<content>.*?)^\1", re.DOTALL | re.MULTILINE)
_NUMBERED = re.compile(r"(?P<key>[0-9]+)(\s*[:,;]\s*|\s+)(?P<words>\S.*)", re.DOTALL)
_PYTHON = re.compile(r"\s*(\{\s*[0-9']|\[\s*')")  # a printed dict or list, which JSON is not
_WORDNET = re.compile(r"(?P<key>n[0-9]{8})(\s*[:,;]\s*|\s+)(?P<words>\S.*)", re.DOTALL)


@dataclass(frozen=True)
class Labels:
    """The classes of a model, in the order of its outputs.

    Attributes:
        names: What reports show.
        aliases: For each class, what else data may call it: a number, a WordNet id, a synonym.
    """

    names: tuple[str, ...]
    aliases: tuple[tuple[str, ...], ...] | None = None

    @classmethod
    def parse(cls, lines: Sequence[str]) -> Self:
        """Reads `cat`, `0 cat` or `n01440764 tench, Tinca tinca`, if all lines have one form."""
        lines, words, numbers = _without_numbers(lines)
        names = words
        ids = [""] * len(words)
        if parts := _split_all(_WORDNET, words):
            ids, words = parts
            names = [text.split(",")[0].strip() for text in words]
        counts = Counter(names)
        # ImageNet has a crane that flies and one that lifts.
        names = [
            f"{name} ({ids[index] or numbers[index] or index})" if counts[name] > 1 else name
            for index, name in enumerate(names)
        ]
        aliases = []
        for name, text, *others in zip(names, words, ids, numbers, lines, strict=True):
            synonyms = [synonym.strip() for synonym in text.split(",")]
            spellings = dict.fromkeys([*others, text, *synonyms])
            aliases.append(tuple(each for each in spellings if each not in ("", name)))
        return cls(tuple(names), tuple(aliases) if any(aliases) else None)


def stored_labels(lines: Sequence[str]) -> Labels | None:
    """Takes the labels in a model file, where even a blank line stands for an output.

    ImageNet's words get their WordNet ids as aliases, since its folders are named by those.
    """
    if len(lines) > MOST_CLASSES:
        raise ValueError(f"it names over {MOST_CLASSES:,} classes, the limit")
    if len(lines) < 2:  # one name does not say what a binary model's other class is
        return None
    labels = Labels.parse([plain_text(line.strip()) or str(i) for i, line in enumerate(lines)])
    if not are_imagenets(labels.names[-IMAGENET_CLASSES:]):
        return labels
    ids = [*[()] * (len(lines) - IMAGENET_CLASSES), *zip(imagenet_ids())]
    own = labels.aliases or [()] * len(lines)
    return replace(labels, aliases=tuple((*a, *b) for a, b in zip(own, ids, strict=True)))


def are_imagenets(names: Sequence[str]) -> bool:
    """Tells ImageNet's classes in their usual order, by the first and the last."""
    return (
        len(names) == IMAGENET_CLASSES
        and names[0].lower().startswith(("tench", "n01440764"))
        and names[-1].lower().startswith(("toilet", "n15075141"))
    )


def for_outputs(card: "Card", outputs: int) -> "Card":
    """TensorFlow's ImageNet models have one output more than ImageNet has classes: the first."""
    names = card.class_names or ()
    if outputs != len(names) + 1 or not are_imagenets(names):
        return card
    aliases = card.class_aliases and ((), *card.class_aliases)
    return with_labels(card, Labels((BACKGROUND, *names), aliases))


def with_labels(card: "Card", labels: Labels | None) -> "Card":
    return replace(card, class_names=labels.names, class_aliases=labels.aliases) if labels else card


def label_lines(value: PathLike | Sequence[str]) -> list[str]:
    """Takes the labels themselves, `"imagenet"`, or a file of lines, of CSV or of JSON."""
    if not isinstance(value, str | os.PathLike):
        # As objects: NumPy's own strings would each take the room of the longest.
        items = np.array(value, object).ravel()
        return [line for each in items if (line := plain_text(str(each).strip()))]
    path = Path(value)
    if str(value) == "imagenet" and not path.is_file():
        return imagenet_lines()
    # Unlike `Path`, `os.path` takes a list that is too long for a file's name.
    if isinstance(value, str) and "," in value and not os.path.exists(value):  # noqa: PTH110
        return label_lines(value.split(","))
    text = read_text(path, LARGEST_LABEL_FILE_BYTES)
    if fenced := _FENCED.search(text):  # copied from a README or a chat
        text = fenced["content"]
    is_json = path.suffix.lower() == ".json" or re.match(r"""\s*(\{|\[\s*["'\[])""", text)
    lines = label_lines(_json_lines(text, path) if is_json else text.splitlines())
    if len(lines) > MOST_CLASSES:
        raise InputError(f"{path} names over {MOST_CLASSES:,} classes, the limit. Check the path.")
    rows = [plain_text(row) for row in text.splitlines() if row.strip()]
    if not is_json and is_table(rows, path):
        lines = table_lines(rows, path)
    if not lines:
        raise InputError(f"{path} names no class. Give one name on each line.")
    return lines


def imagenet_ids() -> list[str]:
    ids = "tensorflow_datasets/datasets/imagenet2012/labels.txt"
    package = importlib.metadata.distribution("tensorflow-datasets")
    return package.locate_file(ids).read_text().split()


def imagenet_lines() -> list[str]:
    """Returns ImageNet's classes as `n01440764 tench`. The words are keras-hub's."""
    if importlib.util.find_spec("keras_hub") is None:
        warn("ImageNet's classes go by their WordNet ids. Install the `hub` extra for their words.")
        return imagenet_ids()
    # Importing keras-hub would import TensorFlow, so the table is read from its source.
    table = "keras_hub/src/utils/imagenet/imagenet_utils.py"
    source = importlib.metadata.distribution("keras-hub").locate_file(table).read_text()
    entries = source.partition("\nIMAGENET_NAMES = {")[2].partition("}")[0]
    classes = ast.literal_eval(f"{{{entries}}}")
    return [f"{wordnet} {word.replace('_', ' ')}" for _, (wordnet, word) in sorted(classes.items())]


def lines_of_map(labels: dict[str, object]) -> list[str]:
    """Takes a map from position to name or from name to position, and orders it by position."""
    if all(type(position) is int for position in labels.values()):
        pairs = [(str(position), name) for name, position in labels.items()]
    else:
        pairs = [(str(position), _line(name)) for position, name in labels.items()]
    if not is_count([position for position, _ in pairs]):
        raise ValueError("its classes are not numbered from 0 or 1 without a gap")
    return [f"{position} {name}" for position, name in pairs]


def _json_lines(text: str, path: Path) -> list[str]:
    try:
        content = ast.literal_eval(text.strip()) if _PYTHON.match(text) else json.loads(text)
        if isinstance(content, dict):
            content = content.get("id2label", content)  # as in a transformers configuration
        if not isinstance(content, list | dict):
            raise ValueError("it is neither a list nor a map")
        return lines_of_map(content) if isinstance(content, dict) else list(map(_line, content))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(
            f'{path} is no JSON list of classes ({first_line(error)}). Write it as ["cat", "dog"] '
            'or {"0": "cat", "1": "dog"}.'
        ) from error


def _line(entry: object) -> str:
    """Keras' own index of ImageNet has entries such as `["n01440764", "tench"]`."""
    parts = entry if isinstance(entry, list) else [entry]
    if not all(isinstance(part, str | int) and str(part).strip() for part in parts) or not parts:
        raise ValueError(f"{entry!r} is no name")
    return " ".join(map(str, parts))


def _without_numbers(lines: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """Returns the lines in the order of their numbers, their words, and the numbers."""
    parts = _split_all(_NUMBERED, lines)
    # In "1 euro" and "2 euro" the number is part of the name.
    if not parts or not is_count(parts[0]) or len(set(parts[1])) == 1:
        return list(lines), list(lines), [""] * len(lines)
    rows = sorted(zip(lines, parts[1], parts[0], strict=True), key=lambda row: int(row[2]))
    return [row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows]


def _split_all(form: re.Pattern[str], lines: Sequence[str]) -> tuple[list[str], list[str]] | None:
    matches = [match for line in lines if (match := form.fullmatch(line))]
    if len(matches) < len(lines):
        return None
    return [match["key"] for match in matches], [match["words"] for match in matches]
