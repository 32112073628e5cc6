"""How a figure is put into a sentence, so that each share says of what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tfinv.results.metrics import METRICS
from tfinv.results.row import Row, distinct, overall, select
from tfinv.transforms.table import WORDS


@dataclass(frozen=True)
class Wording:
    """`is_audit` says that each model was measured on its own images."""

    rows: Sequence[Row]
    is_audit: bool = False

    @property
    def who_is_right(self) -> str:
        """Completes "the images", for a metric over those that are right untransformed."""
        if not select(self.rows, metric="accuracy"):
            return ""
        is_own = self.is_audit or len(distinct(overall(self.rows), "model")) == 1
        return f" that {'it' if is_own else 'every model'} gets right"

    def of_images(self, row: Row) -> str:
        which = self.who_is_right if METRICS[row.metric].over == "shared" else ""
        alike = ", each class counting alike," * bool(row.weighting)
        return f"{share(row)} of {'the' if which else 'all'} {row.n:,} images{which}{alike}"

    def changes(self, row: Row) -> str:
        return f"changes its answer on {self.of_images(row)} when they are {done(row)}"


def share(row: Row) -> str:
    return f"{row.value:.1%} ({100 * row.ci_low:.1f} to {row.ci_high:.1%})"


def done(row: Row) -> str:
    return WORDS[row.transform].done.format(row.range)


def listed(items: Iterable[str], most: int = 4) -> str:
    """Returns "a, b and c", or "a, b, c and 5 more"."""
    items = list(items)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
