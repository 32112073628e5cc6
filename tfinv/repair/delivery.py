"""Writes a repair in its original's format, and checks that the file keeps the report's promise."""

import shutil
import timeit
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import full_float32
from tfinv.clock import now
from tfinv.data.images.spool import Images
from tfinv.errors import InputError
from tfinv.interrupts import deferred
from tfinv.loading.adapters.saved_model import SavedModelAdapter
from tfinv.loading.drop_in.interface import DropIn, Saved
from tfinv.loading.model import Model, batch_slices
from tfinv.repair.draws import DRAWS, drawn_canvases
from tfinv.repair.preparing import Prepared
from tfinv.repair.proof import Test
from tfinv.repair.search.ranking import Ranking
from tfinv.runs.run import ALTERNATIVES_FOLDER
from tfinv.tasks.task import Outputs

_MOVED_IMAGES = 32
_TIMED_IMAGES = 60
_MASKS_TO_TRY = 2  # in the place of either, since each has many pixels to compare
_SECONDS_TO_WRITE = 10
_SECONDS_TO_CONVERT = 30


@dataclass(frozen=True)
class Delivered:
    """What was written, by paths within the repair's folder.

    Attributes:
        file: The repaired model's. Empty if it could not be written.
        account: In sentences, how that file was checked and how it is used.
        faults: In sentences, why it must not be deployed.
        alternatives: The files of other candidates, by their place in the ranking.
        error: That of a disk that is full or fails.
    """

    file: str = ""
    account: str = ""
    faults: tuple[str, ...] = ()
    alternatives: Mapping[int, str] = field(default_factory=dict)
    error: OSError | None = None


@dataclass(frozen=True)
class Delivery:
    """Writes into `folder`, from where the files move into the run once it is decided."""

    prepared: Prepared
    folder: Path

    def seconds_for(self, cost: float) -> float:
        """Returns how long writing and checking a repair of this cost will take."""
        if self.prepared.job.out is None:
            return 0
        moved, timed = self._at_most(_MOVED_IMAGES), self._at_most(_TIMED_IMAGES)
        images = len(self.prepared.splits.test) + 2 * DRAWS * moved + 4 * timed
        writing = _SECONDS_TO_WRITE if self.prepared.original.keras_model else _SECONDS_TO_CONVERT
        return cost * images * self.prepared.budget.pace + writing

    def of(self, model: Model, ranking: Ranking, test: Test | None) -> Delivered:
        """`model` is the candidate that was kept. One that is untested is written unchecked."""
        self.prepared.job.progress.say("Saving it, and running the file on the test images.")
        try:
            with deferred():
                saved = self._written(model, self.folder)
        except KeyboardInterrupt:  # it has waited for the file
            self.prepared.job.clock.stop()
        except OSError as error:
            return Delivered(error=error)
        except InputError as error:
            return Delivered(faults=(f"It could not be saved: {str(error).rstrip('.')}.",))
        saved = saved._replace(remarks=[*saved.remarks, *self._limits(ranking)])
        delivered = Delivered(saved.path.name, " ".join(saved.remarks))
        if test is None:
            return delivered
        delivered = replace(delivered, faults=("Ctrl-C left its file unchecked.",))
        try:
            with full_float32():
                delivered = self._checked(saved, model, test)
                delivered = replace(delivered, alternatives=self._alternatives(ranking))
        except KeyboardInterrupt:
            self.prepared.job.clock.stop()
            shutil.rmtree(self.folder / ALTERNATIVES_FOLDER, ignore_errors=True)
        return delivered

    def _at_most(self, images: int) -> int:
        return _MASKS_TO_TRY if self.prepared.model.task.moves_with_image else images

    def _limits(self, ranking: Ranking) -> list[str]:
        """Names what the original took, and the repair does not."""
        remedies = ranking.kept.remedies if ranking.kept else ()
        turns = any("turns" in each.exact_transforms(ranking.context.traits) for each in remedies)
        model = self.prepared.model  # each view of a mask has a pass, and so a shape, of its own
        if turns and None in model.input_shape[:2] and not model.task.moves_with_image:
            return ["The original declares no size, but the repair takes only square images."]
        return []

    def _written(self, model: Model, folder: Path) -> Saved:
        drop_in = DropIn.of(model, self.prepared.stopwatch.canvases)
        adapter = drop_in.core.adapter
        if isinstance(adapter, SavedModelAdapter) and adapter.is_export:
            from tfinv.exporting.export import export_again

            return export_again(drop_in, folder)
        return drop_in.save(folder)

    def _checked(self, saved: Saved, model: Model, test: Test) -> Delivered:
        images = self.prepared.splits.test.images
        differing = sum(
            _differing(saved.model, model.preprocessing(images[batch]), test.outputs[batch])
            for batch in batch_slices(len(images), model.preprocessing.canvas)
        )
        timed = self.prepared.splits.test.sample(self._at_most(_TIMED_IMAGES)).images
        original = self.prepared.model.with_engine(None)
        times = _seconds(saved.model, timed) / max(_seconds(original, timed), 1e-9)

        differing += self._moved(saved, model)
        runs = f"In {saved.runtime}, {saved.path.name}"
        if differing:
            fault = f"{runs} gives {differing:,} test images other answers than the report's."
            return Delivered(saved.path.name, " ".join(saved.remarks), (fault,))
        account = (
            f"{runs} gave the report's answers on the {len(images):,} test images, and took "
            f"{times:.1f} times as long as the original."
        )
        return Delivered(saved.path.name, " ".join([account, *saved.remarks]))

    def _moved(self, saved: Saved, model: Model) -> int:
        """Counts the moved images on which the file differs. They take other paths through it."""
        prepared = self.prepared
        count = self._at_most(_MOVED_IMAGES)
        moved = np.concatenate(
            drawn_canvases(model, prepared.splits.test, prepared.protocol, count)[1:]
        )
        batches = (moved[batch] for batch in batch_slices(len(moved), model.preprocessing.canvas))
        return sum(_differing(saved.model, x, model.task.kept(model.score(x))) for x in batches)

    def _alternatives(self, ranking: Ranking) -> dict[int, str]:
        """Writes those for which there is time, and keeps those that pass the check."""
        clock = self.prepared.job.clock
        files = {}
        for place in ranking.alternatives():
            if not clock.left:
                break
            model = ranking.judged[place].candidate.model
            folder = self.folder / ALTERNATIVES_FOLDER / str(place + 1)
            folder.mkdir(parents=True)
            try:
                saved = self._written(model, folder)
                if not self._moved(saved, model):
                    files[place] = saved.path.relative_to(self.folder).as_posix()
            except (InputError, OSError):  # the repair itself does not depend on it
                pass
            if place not in files:
                shutil.rmtree(folder)
        if not files:
            shutil.rmtree(self.folder / ALTERNATIVES_FOLDER, ignore_errors=True)
        return files


def _seconds(model: Model, images: Images) -> float:
    """Returns the shorter of two timings, since the first may trace it."""
    return min(timeit.repeat(lambda: model.score_all(images), timer=now, number=1, repeat=2))


def _differing(model: Model, canvases: NDArray[np.float32], promised: Outputs) -> int:
    return int(model.task.differs(model.score(canvases), promised).sum())
