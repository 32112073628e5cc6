"""The latest figures measured on a run. Its folder keeps them for the card of its export."""

import contextlib
from pathlib import Path
from typing import Any

from tfinv.errors import InputError
from tfinv.files import read_versioned_json, to_json, write_text
from tfinv.loading.locate import Located
from tfinv.loading.models import Found
from tfinv.training.run import MEASURED_FILE, MODEL_FILE, is_run

MEASURED_FORMAT = 1


def measured_rows(model: Found) -> list[dict[str, Any]]:
    path = _file_of(model)
    if path is None or not path.exists():
        return []
    return list(read_versioned_json(path, MEASURED_FORMAT).get("results", ()))


def record_rows(model: Found, rows: list[dict[str, Any]]) -> None:
    """Replaces the earlier rows of the same transforms. A read-only run is left as it is."""
    transforms = {row["transform"] for row in rows}
    with contextlib.suppress(OSError, InputError):
        if path := _file_of(model):
            kept = [row for row in measured_rows(model) if row["transform"] not in transforms]
            write_text(path, to_json({"format": MEASURED_FORMAT, "results": kept + rows}))


def _file_of(model: Found) -> Path | None:
    origin = model.origin
    if (
        isinstance(origin, Located)
        and origin.path.name == MODEL_FILE
        and is_run(origin.path.parent)
    ):
        return origin.path.with_name(MEASURED_FILE)
    return None
