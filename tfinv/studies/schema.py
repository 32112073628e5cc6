"""The keys of a study file. A mistake is reported with its place, such as `models[2].preset`."""

import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from tfinv.data.table_options import TableOptions
from tfinv.data.text import read_text
from tfinv.errors import InputError, first_line, unknown
from tfinv.files import check_format
from tfinv.models.options import OPTIONS
from tfinv.models.presets import find_preset
from tfinv.options import Count, Options, Seed, between, explain
from tfinv.runs.recipe import Recipe
from tfinv.runs.settings import DataChoices
from tfinv.spelling import spelling
from tfinv.studies.records.protocol import RunProtocol
from tfinv.transforms.ranges import ProtocolName, ProtocolRanges

STUDY_FORMAT = 2
_LARGEST_FILE = 2**20
_TRAIN_KEYS = (DataChoices.model_fields | Recipe.model_fields).keys() - {"name", "seed"}
_MEASURE_KEYS = RunProtocol.model_fields.keys() - {"cited", "frames", "smallest_canvas"}
_EXPECTED = {
    "string_type": "text in quotes",
    "string_too_short": "some text",
    "list_type": "a list",
    "dict_type": "a table",
    "model_type": "a table",
}

T = TypeVar("T")


def _known_keys(table: T, known: Collection[str]) -> T:
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            details = {"key": key, "text": str(unknown("key", key, sorted(known)))}
            raise PydanticCustomError("unknown_key", "{text}", details)
    return table


def _keys(*known: str) -> BeforeValidator:
    return BeforeValidator(lambda table: _known_keys(table, known))


def _each_once(seeds: list[int]) -> list[int]:
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError("List each seed once, as in [0, 1, 2].")
    return seeds


Listed: TypeAlias = Annotated[list[T], BeforeValidator(lambda x: x if type(x) is list else [x])]
"""A list, for which one value may stand."""
Text: TypeAlias = Annotated[str, Field(min_length=1)]
Preset: TypeAlias = Annotated[str, AfterValidator(lambda name: find_preset(name) and name)]
# The values of these three are checked later, once their lists are swept.
Set: TypeAlias = Annotated[dict[str, Any], _keys(*OPTIONS)]
Train: TypeAlias = Annotated[dict[str, Any], _keys("recipe", "skip_bad_files", *_TRAIN_KEYS)]
Measure: TypeAlias = Annotated[dict[str, Any], _keys(*_MEASURE_KEYS)]
Transforms: TypeAlias = Annotated[dict[str, Any], _keys(*ProtocolRanges.model_fields)]


class TomlTable(Options):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _no_other_key(cls, content: object) -> object:
        return _known_keys(content, cls.model_fields)


class ModelTable(TomlTable):
    preset: Preset
    name: str | None = None
    set: Set = Field(default_factory=dict)
    train: Train = Field(default_factory=dict)


class PublishedTable(TomlTable):
    source: Text
    figure: Text
    values: dict[str, Annotated[float, between(-1, 1)]] = Field(default_factory=dict)
    spreads: dict[str, Annotated[float, between(0, 1)]] = Field(default_factory=dict)


class ClaimTable(TomlTable):
    text: Text
    source: str = ""
    note: str = ""
    figure: Text
    holds_if: Listed[str]


class Rule(TomlTable):
    """What a budget changes, for the `data`, `experiments` and `presets` that it names."""

    data: Listed[str] = Field(default_factory=list)
    experiments: Listed[Text] = Field(default_factory=list)
    presets: Listed[Preset] = Field(default_factory=list)
    use: Preset | None = None
    set: Set = Field(default_factory=dict)
    train: Train = Field(default_factory=dict)
    seeds: Count | None = None
    measure_limit: Count | None = None

    def applies_to(self, data: str, experiment: str, preset: str) -> bool:
        """A rule that names none of a kind is for all."""
        named = ((self.data, data), (self.experiments, experiment), (self.presets, preset))
        return all(not names or name in names for names, name in named)


_Model: TypeAlias = Annotated[
    ModelTable, BeforeValidator(lambda x: {"preset": x} if isinstance(x, str) else x)
]


class Grid(TomlTable, TableOptions):
    """What the top of the file and an experiment may both say."""

    data: Text | None = None
    protocol: ProtocolName | None = None
    seeds: Annotated[list[Seed], AfterValidator(_each_once)] = Field(default_factory=lambda: [0])
    models: Listed[_Model] = Field(default_factory=list)
    transforms: Listed[Transforms] = Field(default_factory=list)
    train: Train = Field(default_factory=dict)
    measure: Measure = Field(default_factory=dict)
    published: Listed[PublishedTable] = Field(default_factory=list)
    claims: Listed[ClaimTable] = Field(default_factory=list)
    cpu_leaves_out: Listed[Text] = Field(default_factory=list)


class ExperimentTable(Grid):
    name: Text


class StudyFile(Grid):
    format: Count = 1
    title: str | None = None
    experiments: Listed[ExperimentTable] = Field(default_factory=list)
    quick: Listed[Rule] = Field(default_factory=list)
    cpu: Listed[Rule] = Field(default_factory=list)

    @staticmethod
    def read(path: Path) -> "StudyFile":
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is over the limit of 1 MiB for a study file. Check the path.")
        text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
        try:
            content = tomllib.loads(text)
        except (ValueError, RecursionError) as error:  # too long a number is no TOMLDecodeError
            hint = "Text needs straight quotes, and a Windows path single ones."
            if line := re.search(r"\(at line (\d+)", str(error)):  # its repr shows a no-break space
                shown = text.split("\n")[int(line[1]) - 1][:80]
                hint = f"That line is {shown!r}. {hint}"
            raise InputError(f"{path} is not valid TOML: {first_line(error)}. {hint}") from error
        if isinstance(content.get("format"), int):  # before its keys, which may be new
            check_format(path, content["format"], STUDY_FORMAT)
        try:
            with spelling("keys"):
                return StudyFile.model_validate(content)
        except pydantic.ValidationError as error:
            mistake = error.errors()[0]
        keys = [*mistake["loc"], *filter(None, [mistake.get("ctx", {}).get("key")])]
        place = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys)
        with at(f"{path.name}, {place[1:]}"):
            if mistake["type"] in _EXPECTED:
                raise InputError(
                    f"Expected {_EXPECTED[mistake['type']]}, not {mistake['input']!r}."
                )
            if mistake["type"] == "unknown_key":
                raise InputError(mistake["msg"])
            raise explain(mistake, "It")


@contextmanager
def at(place: str) -> Iterator[None]:
    """Puts a place before an error. Arguments are keys there, so they are not shown as flags."""
    try:
        with spelling("keys"):
            yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
