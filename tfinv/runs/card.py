"""The model card: what is needed to use a model, stored inside `.keras` files and exports."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from tfinv.data.dataset import Dataset
from tfinv.data.preprocessing import Preprocessing
from tfinv.files import read_as

CARD_FORMAT = 2
CARD_MEMBER = "tfinv.json"
"""The name of the card inside a `.keras` archive."""

OutputKind: TypeAlias = Literal["logits", "probabilities", "lengths", "sigmoids", "values"]


@dataclass(frozen=True)
class Card:
    """What is known of a model. Of one that tfinv did not train, little is.

    Attributes:
        output: What its scores are. `"lengths"` are a CapsNet's, `"sigmoids"` a tagger's, and
            `"values"` are no class scores at all, such as an embedding or a regression.
        preprocessing: How an image becomes its input.
        class_names: One name a score.
        preset: The preset that it was built from.
        source: The data that it was trained on.
        data_name: What to call that data.
        configuration: A digest of all that made it, but for the seed.
        seed: The seed of its run.
        test_accuracy: Its accuracy at the end of that run.
        class_aliases: For each class, what else data may call it, such as its WordNet id.
        marks: Digests by which its training data is known again.
    """

    output: OutputKind | None = None
    preprocessing: Preprocessing | None = None
    class_names: tuple[str, ...] | None = None
    preset: str | None = None
    source: Dataset | None = None
    data_name: str | None = None
    configuration: str | None = None
    seed: int | None = None
    test_accuracy: float | None = None
    class_aliases: tuple[tuple[str, ...], ...] | None = None
    marks: tuple[str, ...] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Has the oldest format that holds it, so that an earlier release opens what it can."""
        preprocessing = self.preprocessing
        content = {**asdict(self), "preprocessing": preprocessing and preprocessing.to_dict()}
        content["source"] = self.source and self.source.to_dict()
        for key in ("class_aliases", "marks"):
            if content[key] is None:
                del content[key]
        is_later = self.class_aliases or (preprocessing and preprocessing.needs_second_format)
        return {"format": CARD_FORMAT if is_later else 1, **content}

    @staticmethod
    def from_dict(content: object, path: Path) -> "Card":
        """Reads a card, and ignores keys that are there for people, such as an export's notes."""
        card = read_as(Card, content, path)
        return replace(card, source=card.source and card.source.as_recorded(card.marks))
