"""What the results of a repair say beside their rows. `about["repair"]` holds it."""

from dataclasses import dataclass, field

BEFORE, AFTER = "original", "repaired"
"""The names of the two models in the rows."""


@dataclass(frozen=True)
class Attempt:
    """A remedy or a combination. One that was passed over has no figures.

    Attributes:
        lost_because: None for the one that was kept.
        flips: The share of moved validation images whose answer changes.
        accuracy_loss: On the untransformed validation images, as a share.
        cost: Its inference time, as a multiple of the original's.
    """

    words: str
    lost_because: str | None
    flips: float | None = None
    accuracy_loss: float | None = None
    cost: float | None = None


@dataclass(frozen=True)
class RepairRecord:
    """One repair, as its run folder and its results record it.

    Attributes:
        model: The name of the model that was repaired.
        remedies: The names of those that were kept, the innermost first. Empty if none helped.
        original_flips: The original's own figure on the validation images.
        images: How many were used for training, for validation and for the test.
        options: The limits and the transforms.
        was_interrupted: Whether Ctrl-C ended the search or the test.
        proved: Whether the test shows fewer changed answers, at a loss within the limit.
        needless: Whether the original is stable already, so that nothing was tried.
        reasons: Why it is not proved, in sentences.
        more_images: How many more test images would probably settle that. None if none would.
        data_needed: What data such a test takes, in words.
        standing: The verdict of an audit of the resulting model, in a sentence.
        feeding: How the repaired model is fed, if not as the original.
        outcomes: For each transform that was asked for, what has become of it.
        provenance: What is known of whether the original was trained on the test images.
        scope: Which classes the proof holds for, if not for all.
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
    reasons: tuple[str, ...] = ("Its record holds no proof.",)
    more_images: int | None = None
    data_needed: str = ""
    standing: str = ""
    feeding: str = ""
    outcomes: dict[str, str] = field(default_factory=dict)
    provenance: str = ""
    scope: str = ""

    @property
    def kept(self) -> Attempt | None:
        return next((each for each in self.attempts if each.lost_because is None), None)
