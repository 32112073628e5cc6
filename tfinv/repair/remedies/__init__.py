"""The table of remedies. Those of one stage are tried in this order, and the first wins a tie."""

from collections.abc import Mapping, Sequence

from tfinv.errors import unknown
from tfinv.repair.remedies.averaging import Averaging
from tfinv.repair.remedies.centring import Centring
from tfinv.repair.remedies.remedy import Remedy
from tfinv.repair.remedies.views import Canonicalisation, TestTimeAugmentation
from tfinv.repair.remedies.weights import Antialiasing, FineTuning

REMEDIES: Mapping[str, Remedy] = {
    remedy.name: remedy
    for remedy in (
        Antialiasing(),
        Centring(),
        FineTuning(),
        TestTimeAugmentation(),
        Canonicalisation(),
        Averaging(),
    )
}


def named(names: str | Sequence[str]) -> list[Remedy]:
    """Returns the remedies of these names, with any training that they need. No name gives all."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in REMEDIES:
            raise unknown("remedy", name, REMEDIES)
    needs_training = any(REMEDIES[name].needs_training for name in names)
    return [
        remedy
        for name, remedy in REMEDIES.items()
        if not names or name in names or (needs_training and remedy.trains)
    ]
