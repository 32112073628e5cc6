"""Merges the requests that wait for a model into one call of it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfinv.server.limits import MIB
from tfinv.server.protocol import NamedTensors

MOST_BYTES_A_BATCH = 16 * MIB
"""A larger batch is no faster, and a model's working memory grows with it."""


def size_in_bytes(tensors: NamedTensors) -> int:
    return sum(
        array.nbytes + (sum(map(len, array.flat)) if array.dtype.kind == "O" else 0)
        for array in tensors.values()
    )


@dataclass(frozen=True)
class _Job:
    inputs: NamedTensors
    size: int
    is_alone: bool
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
    `count` is told the rows of each batch.
    """

    def __init__(
        self,
        run: Callable[[NamedTensors], NamedTensors],
        most_rows: int,
        count: Callable[[int], None],
    ) -> None:
        self._run = run
        self._most_rows = most_rows
        self._count = count
        self._waiting: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, inputs: NamedTensors, is_alone: bool = False) -> NamedTensors:
        answer = asyncio.get_running_loop().create_future()
        job = _Job(inputs, size_in_bytes(inputs), is_alone, answer)
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.answer

    async def _work(self) -> None:
        while self._waiting:
            jobs = self._next_batch()
            self._count(sum(job.rows for job in jobs))
            for job, answer in zip(jobs, await asyncio.to_thread(self._answers, jobs), strict=True):
                if job.answer.cancelled():
                    continue
                if isinstance(answer, Exception):
                    job.answer.set_exception(answer)
                else:
                    job.answer.set_result(answer)

    def _next_batch(self) -> list[_Job]:
        first, *others = self._waiting
        jobs = [first]
        rows = first.rows
        size = first.size
        self._waiting = []
        for job in others:
            has_room = rows + job.rows <= self._most_rows and size + job.size <= MOST_BYTES_A_BATCH
            if has_room and not (first.is_alone or job.is_alone) and job.form == first.form:
                jobs.append(job)
                rows = rows + job.rows
                size = size + job.size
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
