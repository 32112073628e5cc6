"""Merges the requests that wait for a model into one call of it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfinv.server.protocol import NamedTensors


@dataclass(frozen=True)
class _Job:
    inputs: NamedTensors
    answer: asyncio.Future[NamedTensors]

    @property
    def rows(self) -> int:
        return max((len(array) for array in self.inputs.values() if array.ndim), default=1)

    @property
    def form(self) -> list[tuple[Any, ...]]:
        return [
            (array.shape[:1] == (self.rows,), array.shape[1:]) for array in self.inputs.values()
        ]


class Batcher:
    """Runs one batch at a time, and what arrives meanwhile makes the next.

    No timer is involved, so a lone request never waits. With `most_rows=1`, nothing is merged.
    """

    def __init__(self, run: Callable[[NamedTensors], NamedTensors], most_rows: int) -> None:
        self._run, self._most_rows = run, most_rows
        self._waiting: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, inputs: NamedTensors) -> NamedTensors:
        job = _Job(inputs, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.answer

    async def _work(self) -> None:
        while self._waiting:
            jobs = self._next_batch()
            for job, answer in zip(jobs, await asyncio.to_thread(self._answers, jobs), strict=True):
                if job.answer.cancelled():
                    continue
                if isinstance(answer, Exception):
                    job.answer.set_exception(answer)
                else:
                    job.answer.set_result(answer)

    def _next_batch(self) -> list[_Job]:
        first, *others = self._waiting
        jobs, rows, self._waiting = [first], first.rows, []
        for job in others:
            if rows + job.rows <= self._most_rows and job.form == first.form:
                jobs.append(job)
                rows += job.rows
            else:
                self._waiting.append(job)
        return jobs

    def _answers(self, jobs: list[_Job]) -> list[NamedTensors | Exception]:
        try:
            return [self._run(jobs[0].inputs)] if len(jobs) == 1 else [*self._merged(jobs)]
        except Exception as error:  # whatever it is, it must reach its own request and no other
            return [error] if len(jobs) == 1 else [self._answers([job])[0] for job in jobs]

    def _merged(self, jobs: list[_Job]) -> list[NamedTensors]:
        outputs = self._run(
            {name: np.concatenate([job.inputs[name] for job in jobs]) for name in jobs[0].inputs}
        )
        ends = np.cumsum([job.rows for job in jobs]).tolist()
        if any(array.shape[:1] != (ends[-1],) for array in outputs.values()):
            raise ValueError("The outputs cannot be shared out by row.")
        return [
            {name: array[end - job.rows : end] for name, array in outputs.items()}
            for job, end in zip(jobs, ends, strict=True)
        ]
