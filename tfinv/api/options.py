"""Which options each verb takes. Its function's arguments and its command's flags follow from this.

An option itself is declared once, as a field with a description.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypeAlias

from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from tfinv.clock import Clock
from tfinv.data.grouping import GroupBy
from tfinv.data.table_options import TableOptions
from tfinv.evaluation.audit_protocol import AuditProtocol
from tfinv.evaluation.protocol import Protocol
from tfinv.loading.input_spec import InputSpec
from tfinv.options import Count, Options, Switch, between, option
from tfinv.repair.remedies import REMEDIES
from tfinv.repair.request import ProofProtocol, RepairLimits
from tfinv.results.requirements import Requirement
from tfinv.runs.recipe import RECIPES, Recipe
from tfinv.runs.settings import DataChoices
from tfinv.transforms.ranges import ProtocolRanges, Ranges

_OneOrMore: TypeAlias = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
_OVERWRITE = option(False, "Replace the run that is there.")
_FOREIGN = "For a model that tfinv did not train"
_TABLES = "For data in a table"


class FileOptions(Options):
    """How image files are read."""

    skip_bad_files: Switch = option(False, "Go on without image files that cannot be read.")


class Grouping(Options):
    """Which images belong together."""

    group_by: GroupBy | None = option(
        None,
        "Keep each slide, patient or video on one side of every split, and count those in "
        "intervals. A regular expression that finds the group in a path, or a column of the CSV. "
        "For arrays in Python, one group an image. Default: the run's.",
        "PATTERN|COLUMN",
    )


class ReportOptions(FileOptions):
    """The options of every verb that measures."""

    pictures: Switch = option(True, "Put some of your images in the report and the arrays.")


class Thresholds(Options):
    """What a model must meet."""

    require: _OneOrMore = option(
        (),
        "A threshold to check, as in 'ptop1<0.05'. A command exits with 1 on a miss.",
        "TEST",
        repeated=True,
    )

    @property
    def requirements(self) -> list[Requirement]:
        return Requirement.parse_all(self.require)


class TimeLimit(Options):
    """When a measurement must end."""

    minutes: Annotated[float, between(0.001, 10_000)] | None = option(
        None, "End in time, with every figure over the images so far. Default: finish.", "N"
    )

    def start_clock(self) -> Clock | None:
        return None if self.minutes is None else Clock(self.minutes)


class GtiOptions(ReportOptions):
    """The options of `gti`."""

    limit: Count | None = option(None, "Choose each class's image among this many.", "N")


class InspectOptions(ReportOptions):
    """The options of `inspect`."""

    rotate: Annotated[float, between(0, 180)] = option(
        45.0, "The largest angle of a spatial transformer's examples. Default 45.", "DEG"
    )


class FixOptions(Grouping, ReportOptions, Thresholds):
    """The options of `fix` that neither limit the repair nor shape its test."""

    remedy: _OneOrMore = option(
        (), f"Try only these: {', '.join(REMEDIES)}.", "NAME", repeated=True
    )
    overwrite: Switch = _OVERWRITE


class TrainOptions(Grouping, FileOptions):
    """The options of `train` that a run's record does not keep as they are."""

    resume: Switch = option(False, "Go on from the last finished epoch.")
    overwrite: Switch = _OVERWRITE
    recipe: str | None = option(
        None,
        "Whose defaults to use. Default gti, and transfer for a hub's model.",
        "|".join(RECIPES),
    )
    tensorboard: Switch = option(False, "Log each epoch in the run's folder tensorboard.")
    deterministic: Switch = option(
        True,
        "On a GPU with TensorFlow, use only kernels that give one result for one seed. Without "
        "it, Keras may use XLA, and every operation has a gradient.",
    )


class DeclaredOption(NamedTuple):
    """An option, and the heading that `--help` shows it under."""

    name: str
    field: FieldInfo
    heading: str | None


@dataclass(frozen=True)
class OptionSet:
    """The options of one verb.

    Attributes:
        general: The classes whose options stand first in `--help`.
        by_heading: The others. An option that two of them have belongs to the first.
        without: Options of these that the verb does not take.
    """

    general: Collection[type[Options]]
    by_heading: Mapping[str, type[Options]]
    without: Collection[str] = ()

    def __iter__(self) -> Iterator[DeclaredOption]:
        seen = set(self.without)
        for heading, options in [
            *((None, each) for each in self.general),
            *self.by_heading.items(),
        ]:
            for name, field in options.model_fields.items():
                if field.description and name not in seen:
                    seen.add(name)
                    yield DeclaredOption(name, field, heading)


AUDIT = OptionSet(
    [Thresholds, TimeLimit, ReportOptions, Grouping],
    {"Transforms": Ranges, "Measures": AuditProtocol, _TABLES: TableOptions, _FOREIGN: InputSpec},
)
EVALUATE = OptionSet(
    [TimeLimit, ReportOptions, Grouping],
    {
        "Transforms": ProtocolRanges,
        "Measures": Protocol,
        _TABLES: TableOptions,
        _FOREIGN: InputSpec,
    },
)
GTI = OptionSet([GtiOptions], {_TABLES: TableOptions, _FOREIGN: InputSpec})
INSPECT = OptionSet([InspectOptions], {_TABLES: TableOptions, _FOREIGN: InputSpec})
FIX = OptionSet(
    [FixOptions],
    {
        "Limits": RepairLimits,
        "Transforms": Ranges,
        "Test": ProofProtocol,
        _TABLES: TableOptions,
        _FOREIGN: InputSpec,
    },
)
TRAIN = OptionSet(
    [TrainOptions],
    {
        "Data": DataChoices,
        "Training transforms": ProtocolRanges,
        "Recipe": Recipe,
        _TABLES: TableOptions,
        _FOREIGN: InputSpec,
    },
    without=["class_names"],
)
LOAD = OptionSet([], {_FOREIGN: InputSpec})
PREDICT = OptionSet([FileOptions], {_TABLES: TableOptions, _FOREIGN: InputSpec})
ANTIALIAS = OptionSet([], {_FOREIGN: InputSpec}, InputSpec.model_fields.keys() - {"imports"})
AUGMENT = OptionSet([ProtocolRanges], {})
LOGGER = OptionSet([ProtocolRanges, InputSpec], {})
