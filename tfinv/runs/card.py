"""The model card: what is needed to use a model, stored inside `.keras` files and exports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tfinv.data.dataset import Dataset
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.files import dumped, parse_stored, read_as, read_stored, stored_json

CARD_MEMBER = "tfinv.json"
"""The name of the card inside a `.keras` archive."""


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
        sample_hashes: Hashes of some images, by which its training data is known again.
        score_output: The name of the output that holds the scores, if its outputs have names.
        repaired_for: In a repair, the options of the transforms that it was made for.
        is_resizing_assumed: Whether nobody has said how its training images were resized.
        revision: `hf://OWNER/NAME@COMMIT` of the hub's model that it is, or was made from.
        threshold: The probability from which its tags or pixels count, if a repair was made for it.
    """

    output: str | None = None
    preprocessing: Preprocessing | None = None
    class_names: tuple[str, ...] | None = None
    preset: str | None = None
    source: Dataset | None = None
    data_name: str | None = None
    configuration: str | None = None
    seed: int | None = None
    test_accuracy: float | None = None
    class_aliases: tuple[tuple[str, ...], ...] | None = None
    sample_hashes: Annotated[tuple[str, ...] | None, Field(alias="marks")] = None
    score_output: str | None = None
    repaired_for: dict[str, object] | None = field(default=None, hash=False)
    is_resizing_assumed: bool = False
    revision: str | None = None
    threshold: float | None = None

    def to_bytes(self, keep_paths: bool = False, **notes: object) -> bytes:
        """Returns it as JSON. `notes` are further keys for people, which no reader uses."""
        text = stored_json("card", {**dumped(self), **notes}, keep_paths)
        return text.encode(errors="backslashreplace")  # a path need not be UTF-8

    @staticmethod
    def read(path: Path) -> "Card":
        return read_as(Card, read_stored("card", path), path)

    @staticmethod
    def parse(content: bytes, path: Path) -> "Card":
        """Reads a card that lay inside the file `path`."""
        return read_as(Card, parse_stored("card", content, path), path)
