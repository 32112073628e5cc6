"""The demo: train, audit, repair and export a small model on synthetic digits, with no download."""

import shlex
from pathlib import Path
from typing import Any

from tfinv.api.audit import audit
from tfinv.api.evaluate import evaluate
from tfinv.api.export import export
from tfinv.api.fix import fix
from tfinv.api.train import train
from tfinv.progress import Progress
from tfinv.report.opening import Opening
from tfinv.results.record import AFTER, Advice
from tfinv.results.results import Results
from tfinv.runs.run import Run

_SMALL_CNN = {"filters": (8, 16, 32), "units": (64,)}
_FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "mlp": ("mlp", {"units": (128, 128)}),
    "cnn": ("cnn", _SMALL_CNN),
    "cnn-blurpool": ("cnn-blurpool", _SMALL_CNN),
    "stn": ("stn", {**_SMALL_CNN, "localizer_units": 32}),
    "capsnet": ("capsnet-small", {"filters": 16, "capsule_types": 2, "decoder_units": 64}),
}
# One canvas for all, so that the comparison is fair.
_TRAINING: dict[str, Any] = {"pad": 4, "batch_size": 32, "learning_rate": 1e-3, "seed": 0}
_RANGES: dict[str, Any] = {"translate": 4, "rotate": 30, "scale": (0.8, 1.25)}
# Centring takes longer than so small a network, and a short test leaves more time to train.
_REPAIR: dict[str, Any] = {"max_cost": 10, "limit": 500}
_FAMILIES_TITLE = "The papers' model families, unrepaired"


def run_demo(out: Path, limit: int, epochs: int, minutes: float) -> Results:
    """Returns the repair's results, and after them those of the papers' model families.

    It trains into `out/runs`, and reuses what an earlier demo with these settings left there.
    """
    say = Progress().say

    def trained(name: str) -> Run:
        preset, options = _FAMILIES[name]
        settings = {"options": options, "limit": limit, "epochs": epochs, **_TRAINING}
        return train(
            preset, "digits", out=out / "runs" / name, resume=True, verbose=False, **settings
        )

    say("1 of 5: training a small CNN on synthetic digits.")
    model = trained("cnn")

    say("2 of 5: auditing it.")
    audited = audit(model, **_RANGES, verbose=False)
    audited.save(out / "audit")
    say(Opening.of(audited).verdict)

    say("3 of 5: repairing it.")
    fixed = out / "runs" / "cnn-fixed"
    repair = fix(model, **_RANGES, **_REPAIR, minutes=minutes, out=fixed, overwrite=True)
    results = repair.results

    if repair.proved and repair.path:
        say("4 of 5: exporting the repaired model beside the original.")
        for run in (model.path, repair.path):
            export(run, out / "saved_models" / run.name)
        results.record.advice[AFTER] = Advice(
            "Serve both models (this needs the extra serve), and move a digit yourself.",
            shlex.join(["tfinv", "serve", str((out / "saved_models").absolute())]),
        )

    say("5 of 5: training the other model families of the papers, to compare.")
    runs = {name: trained(name) for name in _FAMILIES}
    families = evaluate(runs, **_RANGES, limit=min(limit, 500), skip="all", verbose=False)
    results.figures += [row.changed(experiment=_FAMILIES_TITLE) for row in families.figures]
    return results
