"""All that `tfinv.fix` was asked, once its options are checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfinv.clock import Clock
from tfinv.data.dataset import Data
from tfinv.data.grouping import GroupBy
from tfinv.loading.finding import LazyModel
from tfinv.progress import Progress
from tfinv.repair.remedies.remedy import Remedy
from tfinv.repair.request import ProofProtocol, RepairLimits
from tfinv.results.requirements import Requirement


@dataclass(frozen=True)
class RepairJob:
    """The argument of `repairing.repair`.

    Attributes:
        data: None for the data that the model's card records.
        protocol: That of its proof, not yet fitted to the images.
        remedies: Those that may be tried.
        are_remedies_named: Whether the user chose them, and so wants them even if they seem
            needless.
        out: The run folder to write, if any.
        clock: It has run since the command began.
    """

    model: LazyModel
    data: Data | None
    skip_bad_files: bool
    group_by: GroupBy | None
    protocol: ProofProtocol
    limits: RepairLimits
    remedies: Sequence[Remedy]
    are_remedies_named: bool
    requirements: Sequence[Requirement]
    out: Path | None
    overwrite: bool
    pictures: bool
    clock: Clock
    progress: Progress
