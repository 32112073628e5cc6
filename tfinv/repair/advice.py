"""What to run after a measurement. It reads the table of remedies, so it fits each model."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from tfinv.classifiers.groups import LazyModel
from tfinv.classifiers.hub_client import Repository, is_hub_name
from tfinv.classifiers.input_spec import InputSpec
from tfinv.classifiers.sources import StoredModel
from tfinv.data.image_set import Images
from tfinv.data.sources import Source
from tfinv.files import PathLike
from tfinv.measure.audit_plan import PHOTO_RANGES
from tfinv.repair.remedies import REMEDIES
from tfinv.repair.remedy import Situation
from tfinv.report.flags import as_flag
from tfinv.report.weakness import is_fragile, weakest_steps
from tfinv.report.wording import listed
from tfinv.results.row import Row
from tfinv.transforms.ranges import RangeOptions, Ranges

if TYPE_CHECKING:
    from tfinv.classifiers.classifier import Classifier
    from tfinv.repair.repairing import Repair

Advice = dict[str, str]
"""`words` and `command`, as `about["advice"]` holds them for each model."""

_IN_MEMORY = object()


class Adviser:
    """Writes commands about one model, with the user's own paths and options.

    Args:
        given: The arguments of the measurement, as the user gave them.
    """

    def __init__(
        self, model: LazyModel, source: Source | None, given: Mapping[str, object]
    ) -> None:
        self.model, self.source, self.given = model, source, given

    def after_measuring(
        self, rows: Sequence[Row], ranges: Ranges, classifier: "Classifier", images: Images
    ) -> Advice:
        """`rows` are this model's, and `ranges` has the transforms that the model was judged by."""
        if not (steps := weakest_steps(rows)):
            return {}
        if is_fragile(steps[0]):
            return self._to_repair(ranges, classifier, images)
        if classifier.model is None:
            return {"words": "It needs no repair."}
        return self.to_run("export", "It needs no repair, and can be exported as it is.")

    def to_run(self, verb: str, words: str, **options: object) -> Advice:
        """The command is for the shell or, if it needs what exists only in Python, a call."""
        arguments = self._arguments(verb) | options
        has_list = isinstance(arguments.get("class_names"), list | tuple)
        if self._path is None or arguments.get("data") is _IN_MEMORY or has_list:
            return {"words": words, "command": self._call(verb, arguments)}
        arguments |= {"out": self._new_run()} if verb == "fix" else {}
        flags = (as_flag(name, value) for name, value in arguments.items())
        return {
            "words": words,
            "command": " ".join(["tfinv", verb, shlex.quote(self._path), *flags]),
        }

    def _to_repair(self, ranges: Ranges, classifier: "Classifier", images: Images) -> Advice:
        why_opaque = "it is no Keras model" if classifier.model is None else None
        situation = Situation.of(ranges, images, classifier.model, why_opaque)
        remedies = [each.words for each in REMEDIES.values() if not each.obstacle(situation)]
        if not remedies:
            return {"words": "These changes need fine-tuning, so run tfinv fix on its Keras model."}
        named = ranges.model_dump(include=set(RangeOptions.__annotations__), exclude_defaults=True)
        options = {} if named == PHOTO_RANGES else named
        kept = "what helps most" if len(remedies) > 1 else "that if it helps"
        words = f"Repair it. This tries {listed(remedies, most=9)}, and keeps {kept}."
        if why_opaque:  # the command always saves, which it then cannot
            words += " Run it in Python, since only a Keras model's repair can be saved."
            return {"words": words, "command": self._call("fix", self._arguments("fix") | options)}
        return self.to_run("fix", words, **options)

    def _arguments(self, verb: str) -> dict[str, object]:
        feeding = {name: self.given.get(name) for name in InputSpec.model_fields}
        reading = {name: self.given.get(name) for name in ("ignore_labels", "skip_bad_files")}
        if source := self.source:
            reading = {
                "data": _IN_MEMORY if source.kind == "memory" else source.location,
                **reading,
            }
        arguments = feeding if verb == "export" else reading | feeding
        return {
            name: value
            for name, value in arguments.items()
            if value is not None and value is not False
        }

    def _call(self, verb: str, arguments: Mapping[str, object]) -> str:
        shown = [repr(self._path) if self._path else "model"]
        for name, value in arguments.items():
            value = os.fspath(value) if isinstance(value, Path) else value
            shown.append("images, labels" if value is _IN_MEMORY else f"{name}={value!r}")
        return f"tfinv.{verb}({', '.join(shown)})"

    @property
    def _path(self) -> str | None:
        stored = self.model.origin
        if not isinstance(stored, StoredModel):
            return None
        path = self.model.run_folder or stored.path
        return str(Repository(path) if is_hub_name(path) else path.absolute())

    def _new_run(self) -> str:
        stem = re.sub(r"[^\w.-]+", "-", self.model.name).strip("-.") + "-fixed"
        names = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in count(1))
        return str(next(name for name in names if not name.exists()))


def after_repair(repair: "Repair", out: PathLike | None) -> Advice:
    if not repair.remedies:
        return {"words": "See why each remedy lost. More minutes or wider limits may let one win."}
    if out is None:
        return {}
    command = shlex.join(["tfinv", "export", str(Path(out).absolute())])
    return {"words": "Export the repaired model, to serve it.", "command": command}
