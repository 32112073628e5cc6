"""`tfinv serve`."""

from pathlib import Path
from typing import Annotated

import typer

from tfinv.cli.options import in_panel
from tfinv.server.limits import Limits

_limits = in_panel("Limits")


def serve(
    root: Annotated[
        Path, typer.Argument(help="A folder of NAME/VERSION/ exports, or one NAME.")
    ] = Path("saved_models"),
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free port.")] = 8501,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="There is no authentication.")
    ] = "127.0.0.1",
    batching: Annotated[bool, typer.Option(help="Merge concurrent requests.")] = True,
    poll: Annotated[float, typer.Option(metavar="SECONDS", help="Between looks at ROOT.")] = 1,
    max_body: Annotated[
        int, _limits(f"Size of a request. Default {Limits.max_body}.", "MIB")
    ] = Limits.max_body,
    max_batch: Annotated[
        int, _limits(f"Images in a request, and in a batch. Default {Limits.max_batch}.", "N")
    ] = Limits.max_batch,
    max_queue: Annotated[
        int, _limits(f"Requests in flight. Default {Limits.max_queue}.", "N")
    ] = Limits.max_queue,
    versions: Annotated[
        int, _limits(f"Newest versions of a model to load. Default {Limits.versions}.", "N")
    ] = Limits.versions,
) -> None:
    """Serve exports with TensorFlow Serving's REST API, and a page to try them on."""
    from tfinv.server.process import serve

    serve(root, host, port, Limits(max_body, max_batch, max_queue, versions), batching, poll)
