"""What follows the verdict: the other versions of a model, and what production may do to it."""

from collections.abc import Iterator

from tfinv.report.resizers import ResizerTable, left_out
from tfinv.results.images import image_title
from tfinv.results.record import SERVE_BYTES, Disagreement
from tfinv.results.results import Results
from tfinv.results.row import overall, select
from tfinv.results.verdicts import is_fragile
from tfinv.results.wording import Wording, listed
from tfinv.transforms.table import TRANSFORMS, words_of

_MOST_MODELS = 3


def remarks(results: Results) -> list[str]:
    """Returns paragraphs of a sentence or two."""
    return [
        *map(disagreement_in_words, results.record.disagreements),
        *list(_unjudged_changes(results))[:_MOST_MODELS],
        *(table.finding for table in ResizerTable.all_of(results)[:_MOST_MODELS]),
        *left_out(results),
    ]


def disagreement_in_words(found: Disagreement) -> str:
    count = len(found.differing)
    which = listed(image_title(each.image) for each in found.differing)
    if found.against == SERVE_BYTES:
        return " ".join(_on_served_files(found, which))
    both = f"{found.model} and {found.against}"
    if not count:
        return f"{both} agree on all {found.images:,} untransformed images."
    return (
        f"{both} disagree on {count:,} of {found.images:,} untransformed images "
        f"({count / found.images:.1%}): {which}."
    )


def _on_served_files(found: Disagreement, which: str) -> Iterator[str]:
    signature = f"{SERVE_BYTES} of {found.model}"
    if found.unread:
        yield (
            f"The {signature} cannot decode {found.unread:,} of {found.unread + found.images:,} "
            "files. It takes only JPEG and PNG, so convert the others before you send them."
        )
    sent = f"Sent {found.images:,} of the files themselves, the {signature}"
    if found.differing:
        yield (
            f"{sent} gives another prediction than the audit for {len(found.differing):,}: "
            f"{which}. Unless those are close calls, it prepares them in another way, so export "
            "the model again."
        )
    elif found.images:
        yield f"{sent} gives the audit's prediction for each."


def _unjudged_changes(results: Results) -> Iterator[str]:
    """Yields, for each model, the changes of production under which it would be fragile."""
    wording = Wording.of(results)
    for model, verdict in results.verdicts.items():
        rows = [
            row
            for row in select(overall(results.figures), model=model, apart=True)
            if is_fragile(row) and not TRANSFORMS[row.transform].may_change_class
        ]
        if rows and not verdict.doubt:
            rows.sort(key=lambda row: -row.value)
            flags = " ".join(words_of(row.transform).flag.format(row.range) for row in rows)
            yield (
                f"Production may get other answers: {model} {wording.all_changes(*rows)}. "
                f"The verdict leaves that out. To judge it, add {flags}."
            )
