"""The server as a process: its socket, the thread that watches the folder, and its end."""

import contextlib
import functools
import gc
import importlib.util
import signal
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from tfinv.errors import InputError
from tfinv.options import between, checked
from tfinv.progress import Progress
from tfinv.server.limits import SECONDS_TO_SEND_A_BODY, ServerLimits
from tfinv.server.repository import Repository
from tfinv.spelling import spell

_LIBRARIES = ("fastapi", "uvicorn", "httptools", "msgspec", "pyarrow", "prometheus_client")


def serve(
    root: Path,
    host: str,
    port: int,
    limits: ServerLimits,
    batching: bool | None,
    poll: float,
    access_log: bool = False,
) -> None:
    """Serves until SIGTERM or Ctrl-C, and then finishes the requests in flight."""
    checked("poll", poll, Annotated[float, between(0.01, 86_400)])
    if missing := [name for name in _LIBRARIES if not importlib.util.find_spec(name)]:
        raise InputError(
            f"Serving needs {', '.join(missing)}. Install tfinv with its `serve` extra."
        )
    root = _checked_root(root)
    progress = Progress()
    with _bound(host, checked("port", port, Annotated[int, between(0, 65_535)])) as listener:
        import uvicorn

        from tfinv.server.admission import Queue
        from tfinv.server.app import make_app
        from tfinv.server.connections import Connection
        from tfinv.server.monitoring import Monitor
        from tfinv.server.servable import Servable

        queue = Queue(limits)
        monitor = Monitor(queue, progress, access_log)

        def load(name: str, path: Path) -> Servable:
            count = functools.partial(monitor.count_batch, name)
            return Servable(path, batching, limits.max_batch, count)

        repository = Repository(root, load, limits.versions, progress)
        # A full collection of TensorFlow's own objects stalls every request for 200 ms. The models
        # load afterwards, so that a dropped one can still be collected.
        gc.freeze()
        repository.refresh()
        config = uvicorn.Config(
            make_app(repository, queue, monitor),
            http=Connection,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=2 * SECONDS_TO_SEND_A_BODY,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again when it has finished, which must not count as a failure.
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: setattr(server, "should_exit", True))
        listener.listen()
        address = f"[{host}]" if ":" in host else host
        names = ", ".join(repository.newest()) or f"whatever is exported to {root}"
        progress.say(f"Serving {names} on http://{address}:{listener.getsockname()[1]}")
        with _watching(repository, poll, progress), queue.readers:
            server.run([listener])


def _checked_root(root: Path) -> Path:
    if not root.is_dir():
        raise InputError(f"{root} is no folder. Give the folder that `tfinv export` wrote into.")
    root = root.resolve()
    if (root / "saved_model.pb").exists() or (root / "run.json").exists():
        raise InputError(
            f"{root} is one run or SavedModel. Give the folder that holds NAME/VERSION/, as "
            "`tfinv export` writes it."
        )
    return root


@contextlib.contextmanager
def _bound(host: str, port: int) -> Iterator[socket.socket]:
    """Takes the port before TensorFlow loads, so that a busy one shows at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns off Nagle's delay only on sockets that name their protocol.
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Choose another "
                f"{spell('port')}."
            ) from error
        yield listener


@contextlib.contextmanager
def _watching(repository: Repository, seconds: float, progress: Progress) -> Iterator[None]:
    stop = threading.Event()

    def watch() -> None:
        last_problem = ""
        while not stop.wait(seconds):
            try:
                before = repository.models
                repository.refresh()
                has_changed = repository.models != before
                last_problem = ""
                del before
                if has_changed:
                    gc.collect()  # a dropped model is a reference cycle that holds its weights
            except OSError as error:
                if last_problem != (last_problem := str(error)):
                    progress.say(f"Cannot read the folder, so its models stay as they are: {error}")

    thread = threading.Thread(target=watch, name="watcher")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
