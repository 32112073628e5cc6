"""Earlier formats of `results.json` and of a run's `measured.json`."""

import re
from typing import Any

_Record = dict[str, Any]

_NOTE_ON_CHANCE = re.compile(r"The accuracy of (?P<model>.+), [\d.]+%, is at or near chance")
_SMOKE_TEST = "no verdict from a smoke test"
_STREAMS = {
    "translate": 0,
    "rotate": 1,
    "upscale": 2,
    "downscale": 3,
    "subpixel": 5,
    "flip": 6,
    "turns": 7,
    "shear": 8,
}
_MIXED_STREAM = 4


def _to_format_2(stored: _Record) -> _Record:
    """Format 2 names its kind, and an audit stores its random numbers.

    Those are returned under `arrays`, which the reader adds to the stored arrays.
    """
    if "results" not in stored:
        return stored
    rows = stored["results"]
    about = dict(stored.get("about", {}))
    about["kind"] = _kind(rows, about)
    arrays: _Record = {}
    if "verdict" not in about and "doubts" not in about:
        about["doubts"] = _doubts_in(about.get("notes", ()))
    if "audit" in about:
        # An audit from before there were verdicts also counted copies of training images.
        added = {"keep_copies": "verdict" not in about}
        about["audit"] = {model: setup | added for model, setup in about["audit"].items()}
        for model, setup in about["audit"].items():
            arrays |= _random_numbers(model, setup["choices"]["seed"], rows)
    if "repair" in about:
        unproved = {"reasons": ["Its record holds no proof."]}
        about["repair"] = unproved | about["repair"] | {"verdict": about.get("verdict", {})}
    if "budget" in about:
        about.setdefault("default_protocol", "mouton")
        if about["budget"] == "quick":
            about["claims"] = list(map(_as_smoke_test, about.get("claims", ())))
    return {**stored, "about": about, "arrays": arrays}


def _kind(rows: list[_Record], about: _Record) -> str:
    for key, kind in (("repair", "repair"), ("budget", "study"), ("audit", "audit")):
        if key in about:
            return kind
    transforms = {row["transform"] for row in rows}
    if transforms == {"gti"}:
        return "gti"
    return "inspection" if transforms == {"inspect"} else "evaluation"


def _doubts_in(notes: list[str]) -> _Record:
    """A model at chance had only a note."""
    return {
        note["model"]: {
            "cause": "at chance",
            "finding": f"{note[0]}.",
            "remedy": "Measure it again.",
            "options": {},
        }
        for note in filter(None, map(_NOTE_ON_CHANCE.match, notes))
    }


def _as_smoke_test(claim: _Record) -> _Record:
    """The quick budget used to give verdicts, which its toy models cannot carry."""
    comparisons = [
        each if each["verdict"] == "not measured" else each | {"verdict": _SMOKE_TEST}
        for each in claim.get("comparisons", ())
    ]
    return claim | {"verdict": _SMOKE_TEST, "comparisons": comparisons}


def _random_numbers(model: str, seed: int, rows: list[_Record]) -> _Record:
    """Returns the two numbers from which each image's amount of each transform was made."""
    import numpy as np  # reading any other record does without it

    own = [row for row in rows if row["model"] == model and "layer" not in row]
    images = max((row["n"] for row in own), default=0)
    measured = {row["transform"] for row in own}
    streams = {name: stream for name, stream in _STREAMS.items() if name in measured}

    def uniform(*key: int, columns: int = 2) -> Any:
        return np.random.default_rng([seed, *key]).random((images, columns))

    numbers = {name: uniform(stream, 0) for name, stream in streams.items()}
    if "mixed" in measured:
        together = uniform(_MIXED_STREAM, 0, columns=4)
        shared = {
            "translate": together[:, [0, 1]],
            "rotate": together[:, [2, 3]],
            "upscale": together[:, [3, 3]],
            "downscale": 1 - together[:, [3, 3]],
        }
        for name, stream in streams.items():
            numbers[f"mixed.{name}"] = shared.get(name, uniform(_MIXED_STREAM, 0, stream))
    return {f"random.{name}/{model}": each.tolist() for name, each in numbers.items()}


RESULTS_STEPS = (_to_format_2,)
MEASURED_STEPS = ()
