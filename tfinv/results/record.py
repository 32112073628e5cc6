"""The record of a measurement: how its figures were made, and what was concluded from them.

`results.json` stores it under `about`, and docs/formats.md lists the keys.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Literal, Self, TypeAlias

from tfinv.data.images.image_form import ImageForm
from tfinv.files import read_as
from tfinv.results.paired import Gap
from tfinv.results.repair_words import RepairWords, repair_words
from tfinv.transforms.ranges import ProtocolName

ResultsKind: TypeAlias = Literal["audit", "evaluation", "gti", "inspection", "repair", "study"]
VerdictWord: TypeAlias = Literal["fragile", "stable", "none"]

BEFORE = "original"
AFTER = "repaired"
"""The names of the two models in a repair's rows."""
SERVE_BYTES = "serve_bytes"
"""What an export is set against, where it was also sent the files themselves."""

_STORED_EVEN_IF_EMPTY: Mapping[ResultsKind, Sequence[str]] = {
    "audit": ("trained_on", "doubts", "classes", "choices", "checks", "advice"),
    "evaluation": ("trained_on", "doubts", "classes", "choices", "advice"),
    "gti": ("trained_on", "advice"),
    "inspection": ("trained_on", "advice"),
    "repair": ("trained_on", "checks"),
    "study": ("doubts",),
}


@dataclass(frozen=True)
class Doubt:
    """Why a model gets no verdict.

    Attributes:
        cause: A few words for a program to go by, such as `"wrongly fed"`.
        finding: What was seen, in sentences.
        remedy: What to do about it.
        options: Those with which to run the command again, if any would help.
    """

    cause: str
    finding: str
    remedy: str
    options: Mapping[str, object] = field(default_factory=dict)

    @property
    def in_full(self) -> str:
        return f"{self.finding} {self.remedy}"


@dataclass(frozen=True)
class Check:
    """A test that a CI job can gate on. `detail` is a sentence with the figures."""

    kind: Literal["requirement", "baseline"]
    model: str
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Advice:
    """What to do next with a model, and the command that does it, if there is one."""

    words: str = ""
    command: str = ""


@dataclass(frozen=True)
class ClassCoverage:
    """How many outputs a model has, and which of those classes the images show."""

    outputs: int
    shown: list[int]


@dataclass(frozen=True)
class ClassChanges:
    """Of one class's images that a model gets right, how many some judged transform changes."""

    class_name: str
    images: int
    changed: int


@dataclass(frozen=True)
class WeakClasses:
    """The `classes` that change more often than the others, of all that were `compared`."""

    classes: list[ClassChanges]
    compared: int
    other_images: int
    other_changed: int


@dataclass(frozen=True)
class DifferingImage:
    """An image's place in the sample, its file or index, and the two predictions for it."""

    position: int
    image: str | int
    prediction: str
    other_prediction: str


@dataclass(frozen=True)
class Disagreement:
    """Where a model and another version of it differ, among so many untransformed `images`.

    `unread` counts further files, which an export's `serve_bytes` could not decode.
    """

    model: str
    against: str
    images: int
    differing: list[DifferingImage]
    unread: int = 0


@dataclass(frozen=True)
class Resizing:
    """How a model's images were resized, which the other resizers are compared with.

    Attributes:
        is_assumed: Whether neither the model nor the user says that it was trained that way.
        is_stretch_assumed: Whether the user named the filter, but neither a crop nor a stretch.
        left_out: Why no other resizer was measured, in a clause.
    """

    form: ImageForm
    is_assumed: bool
    is_stretch_assumed: bool = False
    left_out: str = ""


@dataclass(frozen=True)
class AuditSetup:
    """How one model was audited: all that a later audit needs to repeat it.

    Attributes:
        choices: The options that decide the images and their transforms.
        images: A digest of the images and their labels.
        keep_copies: Whether test images that are copies of training images were counted too.
        resize: The way to resize that the caller named, if the model took it.
        resized_by: Likewise, the library.
    """

    choices: dict[str, object]
    images: str
    keep_copies: bool = False
    resize: str | None = None
    resized_by: str | None = None


@dataclass(frozen=True)
class EngineRecord:
    """What ran a model while it was measured.

    Attributes:
        engine: Its name, or `"plain"` for the model's own framework.
        rescored: The passes that were scored again: in float32 after bfloat16, or else by the
            plain model.
    """

    engine: str
    precision: str
    rescored: int = 0

    @property
    def in_words(self) -> str:
        """Empty for the plain model in float32, of which there is nothing to say."""
        if self.precision != "float32":
            return f"{self.engine} in bfloat16, with close calls scored again in float32"
        return "" if self.engine == "plain" else self.engine


@dataclass(frozen=True)
class Attempt:
    """A remedy, or a combination, that a repair considered. One passed over has no figures.

    Attributes:
        lost_because: None for the one that was kept.
        flips: The share of transformed validation images whose prediction changes.
        accuracy_loss: On the untransformed validation images, as a share.
        cost: Its mean inference time on those images, as a multiple of the original's.
        worst_cost: That of an image which needs every pass.
        file: Where it lies in the repair's folder, if it was saved as an alternative.
    """

    words: str
    lost_because: str | None
    flips: float | None = None
    accuracy_loss: float | None = None
    cost: float | None = None
    worst_cost: float | None = None
    file: str = ""


@dataclass(frozen=True)
class ClassAccuracy:
    """One class's accuracy on a repair's test images, and the 95% interval of its change.

    A tag, and a class of masks, have their IoU with the labels in its place.
    """

    class_name: str
    images: int
    before: float
    after: float
    change_low: float
    change_high: float


@dataclass(frozen=True)
class RepairRecord:
    """One repair: what was tried, what was kept, and whether it is proved.

    Attributes:
        model: The name of the model that was repaired.
        remedies: The names of those that were kept, the innermost first. Empty if none helped.
        original_flips: The original's own figure on the validation images.
        images: How many were used for training, for validation and for the test.
        groups: How many groups each of those has, if the images have any.
        classes: Each class before and after, if a repair was tested on labelled images.
        options: The limits and the transforms.
        was_interrupted: Whether Ctrl-C ended the search or the test.
        proved: Whether the test shows fewer prediction changes, at a loss within the limit.
        needless: Whether the original is stable already, so that nothing was tried.
        reasons: Why it is not proved, in sentences.
        more_images: How many more test images would probably settle that. None if none would.
        data_needed: What data such a test takes, in words.
        standing: The verdict of an audit of the resulting model, in a sentence.
        file: The name of the repaired model's file, if it was saved.
        feeding: How that file was checked, and all in which it is not used as the original is.
        outcomes: For each transform that was asked for, what has become of it.
        provenance: What is known of whether the original was trained on the test images.
        scope: Which classes the proof holds for, if not for all.
        verdict: That of each model's own audit. The rows, which set the two side by side on the
            original's images, cannot tell it.
        task: The model's. `flips` are its main metric, and accuracy is its measure of quality.
        has_labels: Whether the images had any. Otherwise the original's outputs stood for them.
        agreement: How far a repair of tags, embeddings or masks gives the untransformed test images
            the original's answers, and what follows from that, in sentences.
    """

    model: str
    remedies: tuple[str, ...]
    attempts: tuple[Attempt, ...]
    original_flips: float | None
    images: dict[str, int]
    options: dict[str, object]
    seconds: float
    was_interrupted: bool
    proved: bool = False
    needless: bool = False
    reasons: tuple[str, ...] = ()
    more_images: int | None = None
    data_needed: str = ""
    standing: str = ""
    file: str = ""
    feeding: str = ""
    outcomes: dict[str, str] = field(default_factory=dict)
    provenance: str = ""
    scope: str = ""
    verdict: dict[str, VerdictWord] = field(default_factory=dict)
    groups: dict[str, int] = field(default_factory=dict)
    classes: tuple[ClassAccuracy, ...] = ()
    task: str = "classes"
    has_labels: bool = True
    agreement: str = ""

    @property
    def words(self) -> RepairWords:
        return repair_words(self.task, self.has_labels)

    @property
    def kept(self) -> Attempt | None:
        return next((each for each in self.attempts if each.lost_because is None), None)


@dataclass(frozen=True)
class FigureLine:
    """One model's published figure beside its measured one, as text."""

    model: str
    published: str
    measured: str
    interval: str


@dataclass(frozen=True)
class PublishedOutcome:
    """A table of a paper beside the measured figures."""

    experiment: str
    source: str
    figure: str
    lines: list[FigureLine]


@dataclass(frozen=True)
class ComparisonOutcome:
    """The verdict on one comparison of a claim. `lead` is its right side less its left."""

    text: str
    verdict: str
    lead: str = ""
    interval: str = ""
    test: str = ""


@dataclass(frozen=True)
class ClaimOutcome:
    """The verdict on a claim, with the figures that it is about."""

    experiment: str
    text: str
    source: str
    figure: str
    lines: list[FigureLine]
    verdict: str
    note: str = ""
    comparisons: list[ComparisonOutcome] = field(default_factory=list)


@dataclass(frozen=True)
class Evidence:
    """What the single images say of a study's claims, by the name of each comparison.

    Attributes:
        gaps: The paired test of its higher side less its lower. A bare number counts as 0.
        counts: For exact invariance, how many predictions changed, and of how many.
    """

    gaps: dict[str, Gap] = field(default_factory=dict)
    counts: dict[str, list[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class StudyRecord:
    """A study's verdicts on its claims, and how it was run.

    Attributes:
        cuts: What the budget changed of the full protocol, in sentences.
        failures: The runs and measurements that failed, with the reason.
        missing: The models that lack the record of a seed, with those seeds.
        made_by: What trained the runs, and for how long, in sentences.
        default_protocol: That of an experiment which names none.
    """

    budget: str
    cuts: list[str]
    claims: list[ClaimOutcome]
    published: list[PublishedOutcome]
    evidence: Evidence | None = None
    failures: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    made_by: list[str] = field(default_factory=list)
    processor: str = ""
    default_protocol: ProtocolName | None = None


@dataclass
class Record:
    """How results were made. A dict in it has an entry for each model, by name.

    Attributes:
        kind: What made them, which decides how they are reported.
        data: The name of the measured images.
        trained_on: The names of the data that the models were trained on.
        revisions: Only for the models from the hub: `hf://OWNER/NAME@COMMIT`.
        notes: Caveats and warnings.
        choices: How the images were transformed and why, in sentences.
        passes: The number of forward passes.
        engines: For each seed of a model.
        partial: Whether Ctrl-C ended the measurement.
        out_of_time: Whether `minutes` ended it, so that the figures rest on fewer images.
        doubts: Only for the models that failed the check before measuring.
        weak_classes: Only for the models that have any.
        resizing: Only where resizers were measured, or left out of an audit.
        lists_images: Whether the results have an `images.csv`.
        audit: Only in an audit, as `repair` is only in a repair and `study` in a study.
    """

    kind: ResultsKind
    title: str = ""
    data: str = ""
    trained_on: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    passes: int = 0
    engines: dict[str, list[EngineRecord]] = field(default_factory=dict)
    partial: bool = False
    out_of_time: bool = False
    doubts: dict[str, Doubt] = field(default_factory=dict)
    classes: dict[str, ClassCoverage] = field(default_factory=dict)
    weak_classes: dict[str, WeakClasses] = field(default_factory=dict)
    disagreements: list[Disagreement] = field(default_factory=list)
    resizing: dict[str, Resizing] = field(default_factory=dict)
    lists_images: bool = False
    checks: list[Check] = field(default_factory=list)
    advice: dict[str, Advice] = field(default_factory=dict)
    audit: dict[str, AuditSetup] = field(default_factory=dict)
    repair: RepairRecord | None = None
    study: StudyRecord | None = None
    command: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    revisions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for kind, part in (("repair", self.repair), ("study", self.study)):
            if (self.kind == kind) != (part is not None):
                raise ValueError(f"Only the record of a {kind} has the part {kind!r}, and it must.")

    def add_notes(self, notes: Iterable[str]) -> None:
        """Adds those that it does not have yet."""
        self.notes = list(dict.fromkeys([*self.notes, *notes]))

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    def to_dict(self) -> dict[str, object]:
        """Returns the stored form, in which a study's keys stand among the others."""
        stored = asdict(self)
        study = stored.pop("study") or {}
        for advice in stored["advice"].values():
            if not advice["command"]:
                del advice["command"]
        kept = ("notes", *_STORED_EVEN_IF_EMPTY[self.kind])
        return {key: value for key, value in stored.items() if value or key in kept} | study

    @classmethod
    def from_dict(cls, stored: Mapping[str, object], path: Path) -> Self:
        """Checks the stored form, and names `path` if it is damaged."""
        study = {
            each.name: stored[each.name] for each in fields(StudyRecord) if each.name in stored
        }
        return read_as(cls, {**stored, "study": study or None}, path)
