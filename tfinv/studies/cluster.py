"""Training on a Ray cluster. Data goes out and runs come back through Ray, not a shared disk."""

import importlib.util
import os
import re
import socket
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import tfinv
from tfinv.errors import InputError, first_line, warn
from tfinv.options import between, checked
from tfinv.progress import SILENT, Progress
from tfinv.runs.settings import Settings
from tfinv.spelling import spell
from tfinv.studies.jobs import Job
from tfinv.studies.store import RUN_FILES, Store, reason_of, try_to_train
from tfinv.training.starting_point import RunData

_TRIES_AFTER_A_LOST_WORKER = 3
_SECONDS_TO_REACH_THE_HEAD = 5
_SHARING_A_CARD = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_SHARED_VARIABLES = ("KERAS_BACKEND", "TF_ENABLE_ONEDNN_OPTS", "TFINV_WINOGRAD")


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

    def train(
        self, jobs: Sequence[Job], store: Store, progress: Progress
    ) -> Iterator[tuple[Job, str]]:
        """Yields each job as it ends, with why it failed or an empty text."""
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray

        is_ours = not ray.is_initialized()
        if is_ours:
            self._connect(ray)
        try:
            waiting = self._submit(ray, jobs)
            progress.say(f"Sent {len(jobs)} runs to the Ray cluster at {self.address}")
            while waiting:
                (done,), _ = ray.wait(list(waiting))
                job = waiting.pop(done)
                try:
                    reason, files = ray.get(done)
                except ray.exceptions.RayError as error:
                    reason = reason_of(getattr(error, "cause", None) or error)
                if not reason:
                    store.receive(job, files)
                progress.say(f"Run {len(jobs) - len(waiting)} of {len(jobs)} ended: {job.title}")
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

    def _submit(self, ray: ModuleType, jobs: Sequence[Job]) -> dict[Any, Job]:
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
        )(_train_remotely)
        distinct = {id(job.splits): job.splits for job in jobs}
        sent = {key: ray.put(splits.in_memory()) for key, splits in distinct.items()}
        variables = {name: os.environ[name] for name in _SHARED_VARIABLES if name in os.environ}
        if not self.gpus:  # Ray hides no card from a task that asks for none
            variables["CUDA_VISIBLE_DEVICES"] = ""
        return {
            task.remote(
                _portable(job.settings), sent[id(job.splits)], tfinv.__version__, variables
            ): job
            for job in jobs
        }


def _portable(settings: Settings) -> Settings:
    """Returns them with a new `Dataset`, which holds nothing that was read on this machine."""
    return settings.model_copy(update={"source": replace(settings.source)})


def _train_remotely(
    settings: Settings, splits: RunData, version: str, variables: dict[str, str]
) -> tuple[str, dict[str, bytes]]:
    if version != tfinv.__version__:
        return f"A node has tfinv {tfinv.__version__}. Install {version} on every node.", {}
    os.environ.update({"KERAS_BACKEND": "tensorflow", **variables, **_SHARING_A_CARD})
    with tempfile.TemporaryDirectory(prefix="tfinv-run-") as scratch:
        folder = Path(scratch, "run")
        reason = try_to_train(folder, settings, splits, SILENT)
        return reason, {} if reason else {name: (folder / name).read_bytes() for name in RUN_FILES}
