"""What a study is, once its file has been read and its sweeps unrolled."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfinv.runs.settings import Settings
from tfinv.studies.claims import Claim, Published
from tfinv.studies.records.protocol import RunProtocol

PAPERS_DATA = {"mnist": (60_000, (28, 28, 1)), "cifar10": (50_000, (32, 32, 3))}
"""Their training images and the shape of one, so that a dry run downloads nothing."""


@dataclass(frozen=True)
class Configuration:
    """One line of the results.

    Attributes:
        data: The data as the file names it.
        runs: One for each seed.
        cuts: How the budget changed it.
    """

    name: str
    data: str
    runs: Sequence[Settings]
    cuts: Sequence[str] = ()


@dataclass(frozen=True)
class Experiment:
    """Configurations that are compared, on the images that all of them get right.

    Attributes:
        name: Empty in a study with no `experiments`.
        protocol: What is measured of each run.
        left_out: The names of the configurations that the budget does not reach.
    """

    name: str
    configurations: Sequence[Configuration]
    protocol: RunProtocol
    left_out: Sequence[str] = ()
    published: Sequence[Published] = ()
    claims: Sequence[Claim] = ()


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    budget: str
    experiments: Sequence[Experiment]

    @property
    def measurements(self) -> list[tuple[Experiment, Configuration, Settings]]:
        """Each run of each experiment."""
        return [(e, c, run) for e in self.experiments for c in e.configurations for run in c.runs]

    @property
    def runs(self) -> list[tuple[Configuration, Settings]]:
        """Each run once, though several experiments may need it."""
        return list({run.key: (each, run) for _, each, run in self.measurements}.values())

    @property
    def cuts(self) -> list[str]:
        """Says what the budget changed, once for each preset and data that it changed alike."""
        every = [
            (f"{c.runs[0].preset} on {c.data}", e.name, "; ".join(c.cuts))
            for e in self.experiments
            for c in e.configurations
            if c.cuts
        ]
        unlike = {
            model
            for model, experiment, cuts in every
            if any(m == model and e != experiment and c != cuts for m, e, c in every)
        }
        lines = (
            f"{model}{f', in {experiment}' * (model in unlike)}: {cuts}"
            for model, experiment, cuts in every
        )
        left_out = (
            f"left out of {e.name or self.name}: "
            + ("; ".join(e.left_out) if e.configurations else "every model")
            for e in self.experiments
            if e.left_out
        )
        return [*dict.fromkeys(lines), *left_out]

    def tables(self, experiment: str) -> list[Published]:
        """Returns the published tables of the experiment of that name."""
        return [table for e in self.experiments if e.name == experiment for table in e.published]
