"""What a report says of results. The page, the terminal and the files for CI each render this."""

from dataclasses import dataclass
from functools import cached_property

from tfinv.report.breakdowns import Breakdown
from tfinv.report.findings import findings
from tfinv.report.opening import Opening
from tfinv.report.profiles import Profile, layer_profiles, rotation_profiles
from tfinv.report.repair import RepairSummary
from tfinv.report.resizers import ResizerTable
from tfinv.report.summary import Summary, summarise, summarise_apart, tabulate
from tfinv.results.results import Results
from tfinv.results.row import Row, array_name, by_task, distinct, select
from tfinv.results.wording import listed


@dataclass(frozen=True)
class Chapter:
    """One measurement in words and tables. Only one of several experiments has a `name`."""

    name: str
    results: Results

    @property
    def rows(self) -> list[Row]:
        return self.results.figures

    @cached_property
    def opening(self) -> Opening:
        return Opening.of(self.results)

    @property
    def findings(self) -> list[str]:
        return findings(self.results)

    @cached_property
    def summaries(self) -> list[Summary]:
        """One for each task."""
        is_audit = self.results.record.kind == "audit"
        tables = (summarise(rows, is_audit) for rows in by_task(self.rows))
        return [table for table in tables if table.sections]

    @cached_property
    def apart(self) -> list[Summary]:
        """The same for the transforms that are not judged."""
        return [table for table in map(summarise_apart, by_task(self.rows)) if table.sections]

    @property
    def only_classifies(self) -> bool:
        return all(row.task.classifies for row in self.rows)

    @cached_property
    def breakdowns(self) -> list[Breakdown]:
        return Breakdown.all_of(self.rows)

    @cached_property
    def resizers(self) -> list[ResizerTable]:
        return ResizerTable.all_of(self.results)

    @cached_property
    def misclassified(self) -> Summary:
        return tabulate(select(self.rows, subset="misclassified"), lambda row: row.model)

    @property
    def class_rows(self) -> list[Row]:
        return [row for row in self.rows if row.class_name is not None and row.task.classifies]

    @property
    def differences(self) -> list[Row]:
        return [row for row in self.rows if row.against is not None]

    @cached_property
    def layer_profiles(self) -> dict[str, Profile]:
        return layer_profiles(self.rows)

    @cached_property
    def rotation_profiles(self) -> dict[str, Profile]:
        return rotation_profiles(self.rows)

    @property
    def homogeneity(self) -> dict[str, list[Row]]:
        """The rows of each filter."""
        rows = select(self.rows, metric="local_homogeneity")
        return {name: select(rows, layer=name) for name in distinct(rows, "layer")}


class Report:
    """The view of whole results.

    Attributes:
        repair: Of a repair, its two models side by side.
        chapters: Every other measurement: one, or one for each experiment.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        self.record = results.record
        experiments = distinct(results.figures, "experiment")
        if not experiments and results.verdicts:  # a detector that finds nothing has no row
            experiments = [None]
        self.chapters = [_chapter(results, name) for name in experiments]
        self.repair = None
        if repair := self.record.repair:
            self.repair = RepairSummary.of(select(results.figures, experiment=None), repair)
            self.chapters = [chapter for chapter in self.chapters if chapter.name]

    @property
    def origin(self) -> str:
        """Names the data, in sentences."""
        if self.record.study and not self.results.figures:
            return "Nothing has been measured yet."
        trained_on = ", ".join(self.record.trained_on)
        return f"Measured on {self.record.data}." + f" Trained on {trained_on}." * bool(trained_on)

    @property
    def caveats(self) -> list[str]:
        """The notes, less one that the verdict and its advice already say."""
        said = [doubt.in_full for doubt in self.record.doubts.values()]
        return [note for note in self.record.notes if [note] != said]

    @property
    def checks_passed(self) -> str:
        checks = self.record.checks
        return f"{sum(check.passed for check in checks)} of {len(checks)} checks passed"

    @property
    def verdict_on_claims(self) -> str:
        """What a study's report opens with, if it has claims."""
        if not (study := self.record.study) or not study.claims:
            return ""
        verdicts = [claim.verdict for claim in study.claims]
        budget = f" at the {study.budget} budget" if study.cuts else ""
        if len(verdicts) == 1:
            return f"The verdict on its one claim{budget} is “{verdicts[0]}”."
        counts = (f"{verdicts.count(verdict)} “{verdict}”" for verdict in dict.fromkeys(verdicts))
        return f"The verdicts on its {len(verdicts)} claims{budget}: {listed(counts, 9)}."


def _chapter(results: Results, experiment: str | None) -> Chapter:
    """Its arrays lose the experiment's name, so that pictures are found alike in every chapter."""
    prefix = array_name(experiment or "", "")
    arrays = {
        name.removeprefix(prefix): array
        for name, array in results.arrays.items()
        if name.startswith(prefix)
    }
    rows = select(results.figures, experiment=experiment)
    return Chapter(experiment or "", Results(rows, arrays, results.record))
