"""A study at the quick budget is a smoke test, mostly of toy models, and judges no claim."""

from collections.abc import Mapping
from typing import Any

SMOKE_TEST, ABSENT = "no verdict from a smoke test", "not measured"


def without_verdict(claim: Mapping[str, Any], reason: str) -> dict[str, Any]:
    """Returns the claim with its figures, and with `reason` in place of each verdict."""
    changed = {**claim, "verdict": reason}
    if "comparisons" in claim:
        changed["comparisons"] = [
            each if each["verdict"] == ABSENT else each | {"verdict": reason}
            for each in claim["comparisons"]
        ]
    return changed


def without_quick_verdicts(about: dict[str, Any]) -> dict[str, Any]:
    """Takes the `about` of any results. Stored ones may hold verdicts from the quick budget."""
    if about.get("budget") != "quick" or not about.get("claims"):
        return about
    return about | {"claims": [without_verdict(claim, SMOKE_TEST) for claim in about["claims"]]}
