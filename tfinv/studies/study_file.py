"""Reads a study file, and checks all of it before anything trains. It needs no TensorFlow."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

from tfinv.data.dataset import Dataset
from tfinv.data.table_options import TableOptions
from tfinv.errors import InputError, first_line, unknown
from tfinv.files import PathLike
from tfinv.options import Switch, checked
from tfinv.runs.settings import Settings
from tfinv.spelling import spell
from tfinv.studies.budget import BudgetName, cut, describe_cuts, rules_of
from tfinv.studies.claims import Claim, Published, Scope
from tfinv.studies.records.protocol import RunProtocol
from tfinv.studies.schema import Grid, StudyFile, at
from tfinv.studies.study import PAPERS_DATA, Configuration, Experiment, Study
from tfinv.studies.sweeps import MOST_RUNS, Variant, variants_of
from tfinv.training.arguments import new_settings
from tfinv.transforms.ranges import TRANSFORM_OPTIONS, ProtocolName

_FOLDER = Path(__file__).parent
_Statement = TypeVar("_Statement", Claim, Published)


def builtin_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_FOLDER / "builtin").glob("*.toml"))}


def read_study(
    name_or_path: PathLike,
    budget: str | None = None,
    data: Mapping[str, PathLike] | None = None,
    protocol: ProtocolName | None = None,
    stand_in: Callable[[str], Dataset] | None = None,
) -> Study:
    """`budget` defaults to quick for a built-in study, and to the file as it is written.

    `protocol` is for a file that names none. With `stand_in`, which gets each name of data in the
    file, the data need not be there.
    """
    builtin, path = builtin_studies(), Path(name_or_path)
    is_builtin = str(name_or_path) in builtin
    if not is_builtin and not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"{path} is no file. Give a TOML file, or a built-in study's name.")
        raise unknown("study", str(name_or_path), builtin)
    path = builtin[str(name_or_path)] if is_builtin else path
    budget = budget or ("quick" if is_builtin else "paper")
    checked("budget", budget, BudgetName)

    top = StudyFile.read(path)
    top = top.model_copy(update={"protocol": top.protocol or protocol})
    reader = _StudyReader(top, path, data or {}, budget, stand_in)
    tables: list[tuple[Grid, str, str]] = [
        (table, table.name, f"{path.name}, experiments[{number}].")
        for number, table in enumerate(top.experiments, 1)
    ] or [(Grid(), "", "")]
    grids = [reader.experiment(*table) for table in tables]
    with at(f"{path.name}, experiments"):
        _require_distinct([grid.name for grid in grids])
    for key in ("quick", "cpu"):
        for number, rule in enumerate(getattr(top, key), 1):
            with at(f"{path.name}, {key}[{number}].experiments"):
                for name in set(rule.experiments) - reader.scopes.keys():
                    raise unknown("experiment", name, reader.scopes)
    experiments = [  # only now, since a claim may name the models of any experiment
        replace(
            grid,
            published=reader.statements(Published, "published", *table),
            claims=reader.statements(Claim, "claims", *table),
        )
        for grid, table in zip(grids, tables, strict=True)
    ]
    if not any(experiment.configurations for experiment in experiments):
        raise InputError(
            f"The cpu budget leaves out all of {path.stem}. Use {spell('budget', 'quick')}."
        )
    for name in reader.replacements.keys() - reader.sources.keys() - PAPERS_DATA.keys():
        raise unknown(f"name in {spell('data')}", name, reader.sources)
    for error in reader.unplaced.values():
        if error:
            raise error
    return Study(path.stem, top.title or path.stem, budget, _with_cited_steps(experiments))


class _StudyReader:
    """Reads the experiments of a file. Each takes from its top what it does not say itself.

    Attributes:
        unplaced: For each claim or published table at the top, why no experiment so far fits it.
    """

    def __init__(
        self,
        top: StudyFile,
        path: Path,
        replacements: Mapping[str, PathLike],
        budget: str,
        stand_in: Callable[[str], Dataset] | None,
    ) -> None:
        self.top = top
        self.path = path
        self.replacements = replacements
        self.budget = budget
        self.stand_in = stand_in
        self.rules = rules_of(budget, top)
        self.scopes: dict[str, Scope] = {}
        self.sources: dict[str, Dataset] = {}
        self.unplaced: dict[str, InputError | None] = {}
        self.run_count = 0

    def experiment(self, own: Grid, name: str, prefix: str) -> Experiment:
        def place(key: str) -> str:
            return prefix + key if key in own.model_fields_set else f"{self.path.name}, {key}"

        grid = self.top.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
        with at(place("data")):
            data = self._data(grid.data)
            # The columns at the top are those of the data at the top.
            table = self._table(own if own.data else grid)
            source = self.sources[data].with_table(table)
        protocol = {"protocol": grid.protocol} if grid.protocol else {}
        train = protocol | self.top.train | own.train
        with at(place("measure")):
            measure = _measures(self._beside(protocol | self.top.measure | own.measure))
        configurations, limits = [], [measure.limit]
        for number, model in enumerate(grid.models, 1):
            with at(f"{place('models')}[{number}]"):
                for variant in variants_of(model, train, grid.transforms):
                    configuration, limit = self._configuration(
                        variant, name, data, source, grid.seeds
                    )
                    configurations.append(configuration)
                    limits.append(limit)
        names = [configuration.name for configuration in configurations]
        with at(place("models")):
            if not names:
                raise InputError('There is none. List presets, as in models = ["mlp", "cnn"].')
            _require_distinct(names)
        with at(place("cpu_leaves_out")):
            too_costly = _matching(grid.cpu_leaves_out, names)
        left_out = too_costly if self.budget == "cpu" else []
        measure = measure.model_copy(update={"limit": min(filter(None, limits), default=None)})
        images = _images(configurations[0], measure)
        self.scopes[name] = Scope(name, names, measure.figures(), images)
        kept = [each for each in configurations if each.name not in left_out]
        frames = [(each.runs[0].image_size, each.runs[0].pad) for each in kept]
        return Experiment(name, kept, measure.for_frames(frames), left_out)

    def statements(
        self, kind: type[_Statement], key: str, own: Grid, name: str, prefix: str
    ) -> list[_Statement]:
        """Returns the experiment's own, after those at the top whose models and figure it has."""
        statements, scopes = [], (self.scopes[name], list(self.scopes.values()))
        for number, table in enumerate(getattr(self.top, key), 1):
            place = f"{self.path.name}, {key}[{number}]"
            try:
                statements.append(kind.read(table, place, *scopes))
                self.unplaced[place] = None
            except InputError as error:
                self.unplaced.setdefault(place, error)
        for number, table in enumerate(getattr(own, key), 1):
            statements.append(kind.read(table, f"{prefix}{key}[{number}]", *scopes))
        return statements

    def _data(self, name: str | None) -> str:
        if name is None:
            raise InputError('It is missing. Name the data, as in data = "mnist".')
        if name in self.replacements:
            self.sources[name] = Dataset.parse(self.replacements[name])
        elif self.stand_in:
            self.sources[name] = self.stand_in(name)
        elif name not in self.sources:
            try:
                beside = self.path.parent / Path(name.replace("\\", "/")).expanduser()
                is_path = name != "digits" and beside.exists()
                is_elsewhere = not is_path and Path(name).exists()
            except (OSError, RuntimeError, ValueError) as error:  # too long, or no such ~user
                raise InputError(f"It is no usable path: {first_line(error)}") from error
            if is_elsewhere and name not in ("digits", *PAPERS_DATA):
                raise InputError(
                    f"{beside} does not exist. A path is relative to the study file, and not to "
                    f"the working folder. Mend it, or give the place with {spell('data')}."
                )
            self.sources[name] = Dataset.parse(str(beside) if is_path else name)
        return name

    def _table(self, grid: Grid) -> TableOptions:
        root = grid.image_root and self.path.parent / Path(grid.image_root).expanduser()
        return TableOptions.of(TableOptions.own(dict(grid)), image_root=root)

    def _beside(self, table: dict[str, Any]) -> dict[str, Any]:
        """Finds the files of the user's transforms from the study file's folder."""
        if not (calls := table.get("transforms")):
            return table
        calls = calls if isinstance(calls, list) else [calls]
        return table | {"transforms": [str(self.path.parent / str(call)) for call in calls]}

    def _configuration(
        self, variant: Variant, experiment: str, data: str, source: Dataset, seeds: list[int]
    ) -> tuple[Configuration, int | None]:
        """Returns it at the budget, and the most test images that the budget allows."""
        self.run_count += len(seeds)
        if self.run_count > MOST_RUNS:
            raise InputError(f"The study is over the limit of {MOST_RUNS:,} runs. Split it.")
        full = self._runs(variant, source, seeds)
        smaller, rule = cut(variant, data, experiment, self.rules)
        runs, limit = self._runs(smaller, source, seeds[: rule.seeds]), rule.measure_limit
        cuts = describe_cuts(full, runs) + ([f"at most {limit} test images"] if limit else [])
        return Configuration(variant.name, data, runs, cuts), limit

    def _runs(self, variant: Variant, source: Dataset, seeds: list[int]) -> list[Settings]:
        skips = checked("skip_bad_files", variant.train.get("skip_bad_files", False), Switch)
        source = replace(source, skip_bad_files=skips)
        given = {"preset": variant.preset, "options": variant.options, "data": source}
        settings = new_settings(self._beside({**variant.train, **given}))
        return [settings.model_copy(update={"seed": seed}) for seed in seeds]


def _measures(table: dict[str, Any]) -> RunProtocol:
    has_others = any(checked(key, table.get(key, False), Switch) for key in ("gti", "inspect"))
    if has_others and not table.keys() & {*TRANSFORM_OPTIONS, "joint"}:
        table["translate"] = 0  # accuracy alone
    return RunProtocol.of(table)


def _with_cited_steps(experiments: Sequence[Experiment]) -> list[Experiment]:
    """Tells each protocol which steps within its curves a claim or a published table names."""
    cited: dict[str, list[tuple[str, float | None]]] = defaultdict(list)
    for experiment in experiments:
        for table in experiment.published:
            cited[experiment.name] += table.steps.items()
        for claim in experiment.claims:
            for term in claim.terms:
                cited[term.experiment] += claim.steps.items()

    def protocol_of(experiment: Experiment) -> RunProtocol:
        ends = {each.transform: each.range for each in experiment.protocol.figures()}
        within = {
            (transform, float(at))
            for transform, at in cited[experiment.name]
            if at is not None and at != ends[transform]
        }
        return experiment.protocol.model_copy(update={"cited": tuple(sorted(within))})

    return [replace(each, protocol=protocol_of(each)) for each in experiments]


def _images(configuration: Configuration, plan: RunProtocol) -> dict[str, object]:
    """Returns all that decides an experiment's test images and the transforms that they get."""
    return {
        "data": configuration.data,
        **configuration.runs[0].source.table.model_dump(),
        "classes": configuration.runs[0].classes,
        "limit": plan.limit,
        "seed": plan.seed,
        "edge": plan.edge if plan.names_edge else None,
        "interpolation": plan.interpolation,
        "mixed": [getattr(plan, key) for key in TRANSFORM_OPTIONS],
    }


def _matching(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise unknown("model", pattern, names)
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _require_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Two are called {name!r}. Give each its own `name`, or drop one.")
