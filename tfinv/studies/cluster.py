"""Runs on a Ray cluster. Data goes out and records come back through Ray, not a shared disk."""

import importlib.util
import os
import re
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import numpy as np

import tfinv
from tfinv.clock import Clock, OutOfTimeError
from tfinv.data.image_set import ImageSet
from tfinv.errors import InputError, first_line, warn
from tfinv.options import between, checked
from tfinv.progress import SILENT, Progress
from tfinv.runs.settings import Settings
from tfinv.spelling import spell
from tfinv.storage import Busy
from tfinv.studies.jobs import Job, Measurement
from tfinv.studies.records.shelf import Shelf
from tfinv.studies.store import Store, is_finished, read_run_files, write_run_files
from tfinv.studies.working import reason_of, work_on
from tfinv.training.starting_point import RunData

_TRIES_AFTER_A_LOST_WORKER = 3
_SECONDS_TO_REACH_THE_HEAD = 5
_SECONDS_TO_COME_BACK = 20
_NO_IMAGES = ImageSet(np.zeros((0, 1, 1, 1), np.uint8), None, (), "")
_SHARING_A_CARD = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_SHARED_VARIABLES = ("KERAS_BACKEND", "TF_ENABLE_ONEDNN_OPTS", "TFINV_WINOGRAD")


@dataclass(frozen=True)
class _Order:
    """A job on its way to a worker. Its images travel apart, once for all the jobs that have them.

    Attributes:
        variables: Of the environment.
        deadline: In seconds since 1970.
        run_files: What the head has of the run so far.
    """

    version: str
    variables: Mapping[str, str]
    deadline: float | None
    title: str
    settings: Settings
    measurements: Sequence[Measurement]
    run_files: Mapping[str, bytes]


@dataclass(frozen=True)
class _Reply:
    """Why a job failed, if it did, with its run and its records as far as they got."""

    reason: str = ""
    run_files: Mapping[str, bytes] = field(default_factory=dict)
    records: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Cluster:
    address: str
    cpus: float
    gpus: float

    def __post_init__(self) -> None:
        checked("cpus", self.cpus, Annotated[float, between(0.01, 4096)])
        checked("gpus", self.gpus, Annotated[float, between(0, 64)])
        if importlib.util.find_spec("ray") is None:
            raise InputError(
                f"{spell('ray')} needs Ray. Install tfinv with its extra of that name."
            )

    def work(
        self,
        jobs: Sequence[Job],
        store: Store,
        shelf: Shelf,
        progress: Progress,
        clock: Clock | None,
    ) -> Iterator[tuple[Job, str]]:
        """Yields each job as it ends, with why it failed or an empty text."""
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray

        is_ours = not ray.is_initialized()
        if is_ours:
            self._connect(ray)
        try:
            waiting = self._submit(ray, jobs, store, clock)
            progress.say(f"Sent {len(jobs)} runs to the Ray cluster at {self.address}")
            while waiting:
                patience = clock.left + _SECONDS_TO_COME_BACK if clock else None
                if not (ready := ray.wait(list(waiting), timeout=patience)[0]):
                    for task in waiting:
                        ray.cancel(task, force=True)
                    break
                job = waiting.pop(ready[0])
                try:
                    reply = ray.get(ready[0])
                except ray.exceptions.RayError as error:
                    reply = _Reply(reason_of(getattr(error, "cause", None) or error))
                reason = _receive(job, reply, store, shelf, progress, clock)
                progress.say(f"Run {len(jobs) - len(waiting)} of {len(jobs)} is back: {job.title}")
                yield job, reason
        finally:
            if is_ours:
                ray.shutdown()

    def _connect(self, ray: ModuleType) -> None:
        try:
            if self.address != "auto":  # Ray itself would keep trying for many minutes
                if not (match := re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d{1,5})", self.address)):
                    raise ValueError("it is not HOST:PORT")
                socket.create_connection(
                    (match[1], int(match[2])), _SECONDS_TO_REACH_THE_HEAD
                ).close()
            ray.init(self.address, log_to_driver=False, logging_level="error")
        except (OSError, ValueError, RuntimeError, OverflowError) as error:
            raise InputError(
                f"Cannot reach a Ray cluster at {self.address} ({first_line(error)}). Give the "
                "address that `ray start --head` printed."
            ) from error

    def _submit(
        self, ray: ModuleType, jobs: Sequence[Job], store: Store, clock: Clock | None
    ) -> dict[Any, Job]:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(n.get("CPU", 0) >= self.cpus and n.get("GPU", 0) >= self.gpus for n in nodes):
            warn(
                f"No node has {self.cpus:g} CPUs and {self.gpus:g} GPUs, so the runs wait until "
                f"one joins. Lower {spell('cpus')} or {spell('gpus')}."
            )
        task = ray.remote(
            num_cpus=self.cpus,
            num_gpus=self.gpus,
            max_retries=_TRIES_AFTER_A_LOST_WORKER,
            max_calls=1,  # TensorFlow fixes its devices once, and never returns their memory
        )(_work_remotely)
        variables = {name: os.environ[name] for name in _SHARED_VARIABLES if name in os.environ}
        if not self.gpus:  # Ray hides no card from a task that asks for none
            variables["CUDA_VISIBLE_DEVICES"] = ""
        deadline = time.time() + clock.left if clock else None
        sent: dict[int, Any] = {}

        def once(images: RunData | ImageSet) -> Any:
            if id(images) not in sent:
                sent[id(images)] = ray.put(images.in_memory())
            return sent[id(images)]

        waiting = {}
        for job in jobs:
            portable = [each for each in job.measurements if not each.needs_files]
            order = _Order(
                tfinv.__version__,
                variables,
                deadline,
                job.title,
                # A new `Dataset` holds nothing that was read on this machine.
                job.settings.model_copy(update={"source": replace(job.settings.source)}),
                [replace(each, test=_NO_IMAGES) for each in portable],
                read_run_files(store.adopt(job)),
            )
            tests = [once(each.test) for each in portable]
            waiting[task.remote(order, once(job.splits), *tests)] = job
        return waiting


def _receive(
    job: Job, reply: _Reply, store: Store, shelf: Shelf, progress: Progress, clock: Clock | None
) -> str:
    """Stores what came back, and measures what needs the image files, which only the head has."""
    folder = store.path_of(job)
    for key, content in reply.records.items():
        shelf.add(key, content)
    with suppress(Busy, OutOfTimeError):
        write_run_files(folder, reply.run_files)
        if (rest := [each for each in job.measurements if each.needs_files]) and is_finished(
            folder
        ):
            return reply.reason or work_on(job.measuring(rest), folder, shelf.add, progress, clock)
    return reply.reason


def _work_remotely(order: _Order, splits: RunData, *tests: ImageSet) -> _Reply:
    if order.version != tfinv.__version__:
        return _Reply(
            f"A node has tfinv {tfinv.__version__}. Install {order.version} on every node."
        )
    clock = Clock((order.deadline - time.time()) / 60) if order.deadline else None
    if clock and not clock.left:
        return _Reply()
    os.environ.update({"KERAS_BACKEND": "tensorflow", **order.variables, **_SHARING_A_CARD})
    pairs = zip(order.measurements, tests, strict=True)
    job = Job(order.title, [order.settings], splits, [replace(m, test=test) for m, test in pairs])
    reason = ""
    records: dict[str, bytes] = {}
    with tempfile.TemporaryDirectory(prefix="tfinv-run-") as scratch:
        folder = Path(scratch, "run")
        write_run_files(folder, order.run_files)
        with suppress(OutOfTimeError):
            reason = work_on(job, folder, records.__setitem__, SILENT, clock)
        files = read_run_files(folder)
    return _Reply(reason, {} if files == order.run_files else files, records)
