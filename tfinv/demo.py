"""The demo: five small models on synthetic digits, trained and compared with no download."""

from pathlib import Path
from typing import Any

from tfinv.api.evaluate import evaluate
from tfinv.api.train import train
from tfinv.results.results import Results

_SMALL_CNN = {"filters": (8, 16, 32), "units": (64,)}
_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "mlp": ("mlp", {"units": (128, 128)}),
    "cnn": ("cnn", _SMALL_CNN),
    "cnn-blurpool": ("cnn-blurpool", _SMALL_CNN),
    "stn": ("stn", {**_SMALL_CNN, "localizer_units": 32}),
    "capsnet": ("capsnet-small", {"filters": 16, "capsule_types": 2, "decoder_units": 64}),
}
# One canvas for all, so that the comparison is fair.
_TRAINING: dict[str, Any] = {"pad": 4, "batch_size": 32, "learning_rate": 1e-3, "seed": 0}


def run_demo(out: Path, limit: int, epochs: int) -> Results:
    """Trains into `out/runs`, reusing what an earlier demo with these settings left there."""
    runs = {}
    for name, (preset, options) in _MODELS.items():
        runs[name] = train(
            preset,
            "digits",
            out=out / "runs" / name,
            options=options,
            limit=limit,
            epochs=epochs,
            resume=True,
            **_TRAINING,
        )
    return evaluate(
        runs, translate=6, rotate=60, scale=(0.6, 1.6), limit=min(limit, 1000), skip="worst"
    )
