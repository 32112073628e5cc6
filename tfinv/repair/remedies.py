"""The table of remedies, in the order in which they combine: the first is the innermost."""

from collections.abc import Mapping, Sequence

from tfinv.errors import unknown
from tfinv.repair.antialiasing import Antialiasing
from tfinv.repair.centring import Centring
from tfinv.repair.fine_tuning import FineTuning
from tfinv.repair.remedy import Remedy
from tfinv.repair.views import ChoosingAView, MeanOfViews

REMEDIES: Mapping[str, Remedy] = {
    remedy.name: remedy
    for remedy in (Antialiasing(), Centring(), FineTuning(), ChoosingAView(), MeanOfViews())
}


def named(names: str | Sequence[str]) -> list[Remedy]:
    """Returns all for no name. Anti-aliasing brings fine-tuning, without which it only harms."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in REMEDIES:
            raise unknown("remedy", name, REMEDIES)
    names += [FineTuning.name] * (Antialiasing.name in names)
    return [remedy for name, remedy in REMEDIES.items() if name in names or not names]
