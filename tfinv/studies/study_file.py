"""Reads a study file, and checks all of it before anything trains. It needs no TensorFlow."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfinv.api import evaluate
from tfinv.data.sources import Source
from tfinv.errors import InputError, unknown, whole_number
from tfinv.files import PathLike, check_format
from tfinv.measure.plan import Plan
from tfinv.ranges import checked_seed
from tfinv.studies.budget import BUDGETS, checked_rules, cut, describe_cuts
from tfinv.studies.claims import Claim, Published
from tfinv.studies.study import Configuration, Experiment, Study
from tfinv.studies.sweeps import MOST_RUNS, TRAIN_KEYS, TRANSFORM_KEYS, Variant, variants_of
from tfinv.studies.tables import Table
from tfinv.training.settings import Settings, new_settings

STUDY_FORMAT = 1

_FOLDER = Path(__file__).parent
_PAPERS_DATA = ("mnist", "cifar10")
_GRID_KEYS = ("data", "seeds", "models", "transforms", "train", "measure", "published", "claims")
_PLAN_KEYS = (
    *(*TRANSFORM_KEYS, "mixed", "edge", "interpolation", "per_class", "misclassified"),
    *("grid", "skip", "seed"),
)
_OTHER_MEASURES = ("gti", "inspect")


def builtin_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_FOLDER / "builtin").glob("*.toml"))}


def read_study(
    name_or_path: PathLike, budget: str | None = None, data: Mapping[str, PathLike] | None = None
) -> Study:
    """`budget` defaults to quick for a built-in study, and to the file as it is written."""
    builtin, path = builtin_studies(), Path(name_or_path)
    is_builtin = str(name_or_path) in builtin
    if not is_builtin and not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"{path} is no file. Give a TOML file, or a name from --list.")
        raise unknown("study", str(name_or_path), builtin)
    path = builtin[str(name_or_path)] if is_builtin else path
    budget = budget or ("quick" if is_builtin else "paper")
    if budget not in BUDGETS:
        raise unknown("--budget", budget, BUDGETS)

    top = Table.read(path)
    with top.at("format"):
        check_format(path, whole_number("It", top.content.get("format", 1), 1), STUDY_FORMAT)
    top.only(("format", "title", *_GRID_KEYS, "experiments", "quick"))
    rules = checked_rules(top.tables("quick") or Table.read(_FOLDER / "quick.toml").tables("quick"))
    reader = _Reader(top, path.parent, data or {}, rules if budget == "quick" else ())
    tables = [table.only(("name", *_GRID_KEYS)) for table in top.tables("experiments")]
    experiments = [reader.experiment(table, table.need("name", str)) for table in tables]
    with top.at("experiments"):
        _require_distinct([experiment.name for experiment in experiments])
    for name in reader.replacements.keys() - reader.sources.keys() - set(_PAPERS_DATA):
        if tables or name != top.content.get("data"):
            raise unknown("name in --data", name, reader.sources or [top.need("data", str)])
    title = top.get("title", str, path.stem)
    return Study(path.stem, title, budget, experiments or [reader.experiment(top, "")])


class _Reader:
    """An experiment takes from the top of the file whatever it does not say itself."""

    def __init__(
        self, top: Table, folder: Path, replacements: Mapping[str, PathLike], rules: Sequence[Table]
    ) -> None:
        self.top, self.folder, self.replacements, self.rules = top, folder, replacements, rules
        self.sources: dict[str, Source] = {}
        self.run_count = 0

    def experiment(self, table: Table, name: str) -> Experiment:
        def owner(key: str) -> Table:
            return table if key in table.content else self.top

        def merged(key: str, keys: Sequence[str]) -> dict[str, Any]:
            return {**self.top.table(key).only(keys).content, **table.table(key).only(keys).content}

        data, seeds = self._data(owner("data")), _seeds(owner("seeds"))
        measure = merged("measure", (*_PLAN_KEYS, "limit", *_OTHER_MEASURES))
        with owner("measure").at("measure"):
            also = _take_other_measures(measure)
        train, transforms = merged("train", TRAIN_KEYS), owner("transforms").tables("transforms")
        configurations, limits = [], [measure["limit"]] if "limit" in measure else []
        for model in owner("models").tables("models", text_means="preset"):
            for variant in variants_of(model, train, transforms):
                with model.at():
                    configuration, limit = self._configuration(variant, data, seeds)
                configurations.append(configuration)
                limits += [limit] if limit else []
        names = [configuration.name for configuration in configurations]
        with owner("models").at("models"):
            if not names:
                raise InputError('There is none. List presets, as in models = ["mlp", "cnn"].')
            _require_distinct(names)
        return Experiment(
            name,
            configurations,
            {**measure, "limit": min(limits, default=None)},
            also,
            [Published.read(item, names) for item in table.tables("published")],
            [Claim.read(item, names) for item in table.tables("claims")],
        )

    def _data(self, table: Table) -> str:
        name: str = table.need("data", str)
        if name in self.replacements:
            self.sources[name] = Source.parse(self.replacements[name])
        elif name not in self.sources:
            beside = self.folder / Path(name.replace("\\", "/")).expanduser()
            with table.at("data"):
                is_path = name != "digits" and beside.exists()
                self.sources[name] = Source.parse(str(beside) if is_path else name)
        return name

    def _configuration(
        self, variant: Variant, data: str, seeds: list[int]
    ) -> tuple[Configuration, int | None]:
        """Returns it at the budget, and the most test images that the budget allows."""
        self.run_count += len(seeds)
        if self.run_count > MOST_RUNS:
            raise InputError(f"The study is over the limit of {MOST_RUNS:,} runs. Split it.")
        full = self._runs(variant, data, seeds)
        smaller, rest = cut(variant, data, self.rules)
        runs, limit = (
            self._runs(smaller, data, seeds[: rest.get("seeds")]),
            rest.get("measure_limit"),
        )
        cuts = describe_cuts(full, runs) + ([f"at most {limit} test images"] if limit else [])
        return Configuration(variant.name, data, runs, cuts), limit

    def _runs(self, variant: Variant, data: str, seeds: list[int]) -> list[Settings]:
        source = replace(
            self.sources[data], skip_bad_files=bool(variant.train.get("skip_bad_files"))
        )
        given = {"preset": variant.preset, "options": variant.options, "data": source}
        settings = new_settings({**variant.train, **given})
        return [replace(settings, seed=seed) for seed in seeds]


def _seeds(table: Table) -> list[int]:
    with table.at("seeds"):
        seeds = [checked_seed(seed) for seed in table.get("seeds", list, [0])]
        if not seeds or len(set(seeds)) < len(seeds):
            raise InputError("List each seed once, as in [0, 1, 2].")
    return seeds


def _take_other_measures(measure: dict[str, Any]) -> list[str]:
    """Leaves checked arguments for `evaluate`, and returns which other measures are wanted."""
    for key in (*_OTHER_MEASURES, "mixed", "per_class", "misclassified"):
        if not isinstance(measure.get(key, False), bool):
            raise InputError(f"{key} must be true or false, not {measure[key]!r}.")
    if not isinstance(skip := measure.get("skip", []), str | list) or not all(
        type(s) is str for s in skip
    ):
        raise InputError(f'skip must be a list of names, or "all", not {skip!r}.')
    also = [key for key in _OTHER_MEASURES if measure.pop(key, False)]
    if also and not measure.keys() & set(TRANSFORM_KEYS):
        measure["translate"] = 0  # accuracy alone
    whole_number("limit", measure.get("limit", 1), 1)
    arguments = {**(evaluate.__kwdefaults__ or {}), **measure}
    Plan.parse(**{key: arguments[key] for key in _PLAN_KEYS})
    return also


def _require_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Two are called {name!r}. Give each its own `name`, or drop one.")
