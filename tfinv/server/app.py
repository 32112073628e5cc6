"""The routes."""

import json
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass
from importlib import resources
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from tfinv.errors import first_line
from tfinv.server.admission import Place, Queue
from tfinv.server.bodies import Body
from tfinv.server.examples import Classify, Regress
from tfinv.server.limits import RefusedError, bad_request
from tfinv.server.monitoring import Monitor
from tfinv.server.protocol import Call, Predict
from tfinv.server.repository import Repository, Version
from tfinv.server.servable import Servable

_CALLS: dict[str, type[Call]] = {":predict": Predict, ":classify": Classify, ":regress": Regress}
_PIXELS = "/pixels"
_TARGET = re.compile(
    r"(?P<name>[^/]+?)"
    r"(?:/versions/(?P<number>[0-9]{1,18})|/labels/(?P<label>[^/]+?))?"
    rf"(?P<action>/metadata|{_PIXELS}|{'|'.join(_CALLS)}|)"
)
_LARGE_ANSWER = 2**15
_DECIMALS = 6
_LOAD_ID = "Tfinv-Load-Id"
_SCRIPTS = ("page", "card", "connection", "curve", "pixels", "repairs", "say")
_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}
_PAGE_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:"}


def make_app(repository: Repository, queue: Queue, monitor: Monitor) -> ASGIApp:
    # Without the generated API pages, which load their scripts from the internet.
    app = FastAPI(openapi_url=None)
    routes = _Routes(repository, queue, monitor)
    app.add_route("/v1/models/{target:path}", routes.call, ["POST"])
    app.add_route("/v1/models", routes.listing, ["GET"])
    app.add_route("/v1/models/{target:path}", routes.describe, ["GET"])
    app.add_route("/health", routes.health, ["GET"])
    for path in ("/metrics", "/monitoring/prometheus/metrics"):
        app.add_route(path, routes.metrics, ["GET"])
    for path in _PAGE_FILES:
        app.add_route(path, _page_file, ["GET"])

    async def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, RefusedError):
            return _refusal(error)
        if isinstance(error, HTTPException):
            problem = f"{error.detail}: {request.method} {request.url.path}"
            return _json({"error": problem}, error.status_code)
        monitor.progress.say(f"Error in {request.url.path!r}: {first_line(error)}")
        return _json({"error": "The server failed on this request. Its log says why."}, 500)

    for kind in (RefusedError, HTTPException, Exception):
        app.add_exception_handler(kind, explain)
    return monitor.watching(app)


@dataclass(frozen=True)
class _Target:
    """What a path asks for. Without a number, it is the newest version."""

    name: str
    number: int | None
    action: str


class _Routes:
    def __init__(self, repository: Repository, queue: Queue, monitor: Monitor) -> None:
        self.repository = repository
        self.queue = queue
        self.monitor = monitor

    async def health(self, _: Request) -> Response:
        if not (models := self.repository.newest()):
            raise RefusedError(503, "No model is loaded.")
        return _json({"status": "ok", "models": len(models)})

    async def metrics(self, _: Request) -> Response:
        return Response(generate_latest(self.monitor.registry), media_type=CONTENT_TYPE_LATEST)

    async def listing(self, _: Request) -> Response:
        """Gives of each card what a client needs, and not where the training data lies."""
        models = [
            {
                "name": name,
                "version": str(number),
                "load_id": servable.load_id,
                "class_names": servable.card.class_names,
                "preprocessing": servable.card.preprocessing
                and asdict(servable.card.preprocessing),
                "trained_on": servable.card.data_name,
                "repaired": servable.repaired,
            }
            for name, (number, servable) in self.repository.newest().items()
        ]
        limits = self.queue.limits
        return _json({"models": models, "max_batch": limits.max_batch, "max_body": limits.max_body})

    async def describe(self, request: Request) -> Response:
        target = self._target(request, ("", "/metadata"))
        if not target.action:
            versions = self.repository.versions_of(target.name, target.number).items()
            return _json({"model_version_status": [_status(*item) for item in versions]})
        number, servable = self.repository.find(target.name, target.number)
        return _json(
            {
                "model_spec": {"name": target.name, "signature_name": "", "version": str(number)},
                "metadata": {"signature_def": {"signature_def": servable.signature_defs}},
            }
        )

    async def call(self, request: Request) -> Response:
        body = Body(request, self.queue.limits)
        try:
            target = self._target(request, (*_CALLS, _PIXELS))
            _, servable = self.repository.find(target.name, target.number)
            with self.queue.place() as place:
                if target.action == _PIXELS:
                    return await self._pixels(servable, body, place)
                call = await self._read(_CALLS[target.action], body, place)
                return await self._answer(target.name, servable, call, place)
        except RefusedError as error:
            refusal = _refusal(error)
            # These lead in a circle to the body, which would stay until the next full collection.
            error.__traceback__ = error.__cause__ = error.__context__ = None
        await body.discard()
        return refusal

    async def _pixels(self, servable: Servable, body: Body, place: Place) -> Response:
        file = await body.read(place)

        def answer() -> Response:
            pixels = servable.pixels_of(bytes(file)).astype(float).round(_DECIMALS)
            return _json({"pixels": pixels.tolist()}, headers={_LOAD_ID: servable.load_id})

        return await place.work(answer, may_be_slow=True)

    async def _read(self, kind: type[Call], body: Body, place: Place) -> Call:
        content = await body.read(place)
        return await place.work(lambda: kind(content, self.queue.limits))

    async def _answer(self, name: str, servable: Servable, call: Call, place: Place) -> Response:
        outputs, warning = await servable.answer(call, place)
        headers = {_LOAD_ID: servable.load_id}
        if warning:
            headers["Warning"] = f'299 - "{warning}"'
            self.monitor.warn(name, warning)
        is_large = sum(array.nbytes for array in outputs.values()) > _LARGE_ANSWER
        content = await place.work(lambda: call.response(outputs), may_be_slow=is_large)
        return Response(content, headers=headers, media_type="application/json")

    def _target(self, request: Request, actions: Collection[str]) -> _Target:
        match = _TARGET.fullmatch(request.path_params["target"])
        if not match or match["action"] not in actions:
            raise bad_request(
                f"Malformed request: {request.method} {request.url.path}. Expected "
                f"/v1/models/NAME[/versions/N or /labels/LABEL]{' or '.join(filter(None, actions))}"
            )
        name = match["name"]
        action = match["action"]
        request.state.call = action[1:] or "status"
        if name in self.repository.models:
            request.state.model = name
        if match["label"]:
            return _Target(name, self.repository.labelled(name, match["label"]), action)
        return _Target(name, int(match["number"]) if match["number"] else None, action)


def _status(number: int, version: Version) -> dict[str, Any]:
    return {
        "version": str(number),
        "state": "AVAILABLE" if version.servable else "END",
        "status": {
            "error_code": "UNKNOWN" if version.error else "OK",
            "error_message": version.error,
        },
    }


async def _page_file(request: Request) -> Response:
    name, media_type = _PAGE_FILES[request.url.path]
    content = resources.files("tfinv.server").joinpath("page", name).read_bytes()
    return Response(content, headers=_PAGE_POLICY, media_type=media_type)


def _refusal(error: RefusedError) -> Response:
    headers = {"Retry-After": "1"} if error.status == 503 else None
    return _json({"error": str(error)}, error.status, headers)


def _json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
