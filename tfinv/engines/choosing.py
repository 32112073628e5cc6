"""Chooses the engine of one measurement: it tries those that could repay the trial."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import full_float32
from tfinv.clock import now
from tfinv.data.images.spool import Images
from tfinv.engines.engine import (
    DisagreementError,
    Engine,
    Forward,
    Precision,
    Probe,
    Variant,
)
from tfinv.engines.rescoring import Rescoring
from tfinv.engines.table import AUTO, ENGINES, PLAIN, EngineOptions
from tfinv.errors import InputError, first_line
from tfinv.loading.adapters.adapter import Batch
from tfinv.loading.model import Model, Scoring, batch_size
from tfinv.loading.outputs import read_outputs, scores_agree
from tfinv.results.record import EngineRecord
from tfinv.spelling import spell
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import Outputs

_FEWEST_PIXELS = 2**22  # over all passes. A smaller measurement is not even timed
_MOST_TIMED_IMAGES = 64  # where only the pace is wanted
_TIMINGS = 2
_MOST_TIMINGS = 5
_CLOSE = 1.5  # within this ratio, a busy moment may have decided
_SHARE_FOR_CLOSE_CALLS = 0.02  # of the measurement's time
_GAIN_OVER_ANOTHER_ENGINE = 1.02  # the table's order is seldom wrong
_SHARE_RESCORED = 0.25  # of passes in bfloat16, as a rule


@dataclass(frozen=True)
class EngineChoice:
    """A model on its fastest engine. It no longer follows its weights, so it must not be kept.

    Attributes:
        in_float32: The same, for scores whose every digit counts. It runs on `float32_engine`.
        pace: The seconds that a pass takes, if that was timed. `float32_pace` is `in_float32`'s.
        rescorers: What watches the rounding of each, that of `model` last.
    """

    model: Model
    in_float32: Model
    engine: str = PLAIN
    precision: Precision = "float32"
    pace: float | None = None
    float32_pace: float | None = None
    rescorers: tuple[Rescoring, ...] = ()
    float32_engine: str = PLAIN

    @property
    def slowdown_in_float32(self) -> float:
        return self.float32_pace / self.pace if self.pace and self.float32_pace else 1.0

    @property
    def record(self) -> EngineRecord:
        if not self.rescorers or self.rescorers[-1].error == math.inf:
            return EngineRecord(PLAIN, "float32")
        return EngineRecord(self.engine, self.precision, self.rescorers[-1].rescored)

    def timed(self, images: Images) -> "EngineChoice":
        """Returns it with a pace."""
        if self.pace is not None:
            return self
        count = min(batch_size(self.model.preprocessing.canvas), _MOST_TIMED_IMAGES)
        pace = _Timed.of(PLAIN, self.model.score, self.model.preprocessing(images[:count])).pace
        return replace(self, pace=pace, float32_pace=pace)


def choose_engine(
    model: Model, images: Images, passes: int, options: EngineOptions, seconds: float = math.inf
) -> EngineChoice:
    """Returns the fastest way to make so many passes on such images, counting the way into it.

    `seconds` is the time for those passes, if they may be cut short.
    """
    engines = _candidates(model, options)
    is_short = passes * math.prod(model.preprocessing.canvas) < _FEWEST_PIXELS
    if not engines or (is_short and options.engine == AUTO):
        return EngineChoice(model, model)
    with full_float32():
        race = _Race(model, images, passes, options, seconds)
        for engine in engines:
            race.enter(engine(race.probe))
    return race.choice()


def _candidates(model: Model, options: EngineOptions) -> list[type[Engine]]:
    if options.engine in (PLAIN, model.adapter.runtime):
        return []

    def obstacle(engine: type[Engine]) -> str | None:
        is_classifier = isinstance(model.task, Classification)
        return engine.obstacle(model) if is_classifier else "it takes only classifiers"

    if options.engine == AUTO:
        return [engine for engine in ENGINES.values() if not obstacle(engine)]
    if reason := obstacle(ENGINES[options.engine]):
        raise _cannot_run(options.engine, model, reason)
    return [ENGINES[options.engine]]


@dataclass
class _Timed:
    """A way to score, the scores that it gave the probe, and its shortest time so far."""

    engine: str
    score: Scoring
    batch: Batch
    scores: Outputs
    pace: float = math.inf

    @classmethod
    def of(cls, engine: str, score: Scoring, batch: Batch) -> "_Timed":
        timed = cls(engine, score, batch, np.zeros(0))
        for _ in range(_TIMINGS):  # the first may trace it
            timed.time_again()
        return timed

    def time_again(self) -> None:
        started = now()
        self.scores = self.score(self.batch)
        self.pace = min(self.pace, (now() - started) / len(self.batch))


class _Race:
    """Holds the fastest variant in float32, and the one in bfloat16 if that beats it."""

    def __init__(
        self, model: Model, images: Images, passes: int, options: EngineOptions, seconds: float
    ) -> None:
        self._model = model
        self._options = options
        count = batch_size(model.preprocessing.canvas)
        canvases = model.preprocessing(images[np.linspace(0, len(images) - 1, count).astype(int)])
        canvases[1::2] = _moved(canvases[1::2])
        batch = model.feed(canvases)
        self._plain = _Timed.of(PLAIN, _plain(model), batch)
        self._passes = min(passes, seconds / max(self._plain.pace, 1e-9))
        self._best = self._plain
        self._rounded: _Timed | None = None
        self.probe = Probe(model, batch, self._plain.scores)

    def enter(self, engine: Engine) -> None:
        for number, variant in enumerate(engine.variants()):
            is_required = not number and self._options.engine == engine.name
            is_built = False
            if is_required or self._is_worth_trying(engine, variant):
                try:
                    self._try(engine, variant, is_required)
                    is_built = True
                except Exception as error:  # each runtime and converter has its own kinds
                    if is_required:
                        raise _cannot_run(engine.name, self._model, _reason(error)) from error
            if not (number or is_built):
                return

    def choice(self) -> EngineChoice:
        model, best = self._model, self._best
        task = model.classification
        choice = EngineChoice(model, model, best.engine, pace=best.pace, float32_pace=best.pace)
        exact = best.score
        if best is not self._plain:
            exact = Rescoring(best.score, self._plain.score, task, "float32")
            fast = model.with_engine(exact)
            choice = replace(
                choice, model=fast, in_float32=fast, rescorers=(exact,), float32_engine=best.engine
            )
        rounded = self._rounded
        if rounded and (pace := rounded.pace + _SHARE_RESCORED * best.pace) < best.pace:
            scorer = Rescoring(rounded.score, exact, task, "mixed_bfloat16")
            choice = replace(
                choice,
                model=model.with_engine(scorer),
                engine=rounded.engine,
                precision="mixed_bfloat16",
                pace=pace,
                rescorers=(*choice.rescorers, scorer),
            )
        return choice

    def _is_worth_trying(self, engine: Engine, variant: Variant) -> bool:
        if variant.precision not in ("float32", self._options.precision):
            return False
        leader = self._rounded or self._best
        is_first = leader.engine in (PLAIN, engine.name)
        speedup = variant.speedup if is_first else _GAIN_OVER_ANOTHER_ENGINE
        trial = variant.seconds + _TIMINGS * len(self.probe.batch) * leader.pace
        return self._passes * leader.pace * (1 - 1 / speedup) > trial

    def _try(self, engine: Engine, variant: Variant, is_required: bool) -> None:
        timed = _Timed.of(engine.name, _reading(self._model, variant.build()), self.probe.batch)
        if variant.precision != "float32":  # `Rescoring` learns how far off it is
            self._rounded = timed if self._beats_the_best(timed, _SHARE_RESCORED) else None
        elif not scores_agree(timed.scores, self.probe.expected):
            raise DisagreementError
        elif is_required or self._beats_the_best(timed):
            self._best = timed

    def _beats_the_best(self, timed: _Timed, share_rescored: float = 0) -> bool:
        def ratio() -> float:
            return timed.pace / self._best.pace + share_rescored

        affordable = int(_SHARE_FOR_CLOSE_CALLS * self._passes / (2 * len(self.probe.batch)))
        for _ in range(min(affordable, _MOST_TIMINGS - _TIMINGS)):
            if 1 / _CLOSE < ratio() < _CLOSE:
                self._best.time_again()
                timed.time_again()
        return ratio() < 1


def _moved(canvases: NDArray[np.float32]) -> NDArray[np.float32]:
    """Shifts them by an eighth, with zeros behind, since most passes are of moved images."""
    down, right = (side // 8 for side in canvases.shape[1:3])
    padded = np.pad(canvases, [(0, 0), (down, 0), (right, 0), (0, 0)])
    return padded[:, : canvases.shape[1], : canvases.shape[2]]


def _plain(model: Model) -> Scoring:
    return _reading(model, model.adapter.predict)


def _reading(model: Model, forward: Forward) -> Scoring:
    return lambda batch: read_outputs(model, forward(batch), len(batch))


def _reason(error: Exception) -> str:
    is_wrong = isinstance(error, DisagreementError)
    return "it gives other scores than the model itself" if is_wrong else first_line(error)


def _cannot_run(engine: str, model: Model, reason: str) -> InputError:
    return InputError(
        f"{spell('engine', engine)} cannot run {model.name} ({reason}). Leave {spell('engine')} "
        "out, and the fastest engine that can is taken."
    )
