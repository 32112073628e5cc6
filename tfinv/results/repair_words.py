"""What a repair calls its figures, by its model's task and by whether the images have labels."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class RepairWords:
    """Each is in lower case.

    Attributes:
        changes: The main metric, as a plural.
        verb: With `things`, what a fragile model does: "It changes more predictions".
        things_do: Completes "5% of".
        quality: What `max_accuracy_loss` limits.
        part: What has a limit of its own.
        part_quality: What is measured of one of those.
    """

    changes: str = "prediction changes"
    verb: str = "changes"
    things: str = "predictions"
    things_do: str = "predictions change"
    quality: str = "accuracy"
    part: str = "class"
    part_quality: str = "accuracy"


_BY_TASK = {
    "classes": RepairWords(),
    "tags": RepairWords(
        "changes of tags",
        "changes",
        "sets of tags",
        "sets of tags change",
        "accuracy",
        "tag",
        "IoU",
    ),
    "embeddings": RepairWords("missed originals", "misses", "originals", "originals are missed"),
    "masks": RepairWords(
        "changed pixels", "changes", "pixels", "pixels change", "overlap", "class", "overlap"
    ),
}


def repair_words(task: str, has_labels: bool) -> RepairWords:
    """Without labels, a classifier's own probabilities still estimate its accuracy."""
    words = _BY_TASK[task]
    return words if has_labels or task == "classes" else replace(words, quality="agreement")
