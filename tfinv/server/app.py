"""The routes."""

import asyncio
import json
import re
from importlib import resources
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tfinv.errors import first_line
from tfinv.progress import Progress
from tfinv.server.limits import SECONDS_TO_SEND_A_BODY, Limits, RefusedError, bad_request
from tfinv.server.protocol import Predict
from tfinv.server.repository import Repository, Version

_TARGET = re.compile(r"([^/:]+)(?:/versions/([0-9]{1,18}))?(/metadata|:\w+)?")
_LARGE_BODY = 2**17
_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/pixels.js": ("pixels.js", "text/javascript"),
}
_PAGE_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:"}


def make_app(repository: Repository, limits: Limits, progress: Progress) -> FastAPI:
    # Without the generated API pages, which load their scripts from the internet.
    app, routes = FastAPI(openapi_url=None), _Routes(repository, limits)
    app.add_route("/v1/models/{target:path}", routes.predict, ["POST"])
    app.add_route("/v1/models", routes.listing, ["GET"])
    app.add_route("/v1/models/{target:path}", routes.describe, ["GET"])
    app.add_route("/health", routes.health, ["GET"])
    for path in _PAGE_FILES:
        app.add_route(path, _page_file, ["GET"])

    async def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, RefusedError):
            headers = {"Retry-After": "1"} if error.status == 503 else None
            return _json({"error": str(error)}, error.status, headers)
        if isinstance(error, HTTPException):
            problem = f"{error.detail}: {request.method} {request.url.path}"
            return _json({"error": problem}, error.status_code)
        progress.say(f"Error in {request.url.path!r}: {first_line(error)}")
        return _json({"error": "The server failed on this request. Its log says why."}, 500)

    for kind in (RefusedError, HTTPException, Exception):
        app.add_exception_handler(kind, explain)
    return app


class _Routes:
    def __init__(self, repository: Repository, limits: Limits) -> None:
        self.repository, self.limits = repository, limits
        self.in_flight = 0

    async def health(self, _: Request) -> Response:
        if not (models := self.repository.newest()):
            raise RefusedError(503, "No model is loaded.")
        return _json({"status": "ok", "models": len(models)})

    async def listing(self, _: Request) -> Response:
        """Gives of each card what a client needs, and not where the training data lies."""
        models = [
            {
                "name": name,
                "version": str(number),
                "class_names": servable.card.class_names,
                "preprocessing": servable.card.preprocessing
                and servable.card.preprocessing.to_dict(),
                "trained_on": servable.card.data_name,
            }
            for name, (number, servable) in self.repository.newest().items()
        ]
        return _json({"models": models})

    async def describe(self, request: Request) -> Response:
        name, number, action = _target(request, ("", "/metadata"))
        if not action:
            versions = self.repository.versions_of(name, number).items()
            return _json({"model_version_status": [_status(*item) for item in versions]})
        number, servable = self.repository.find(name, number)
        return _json(
            {
                "model_spec": {"name": name, "signature_name": "", "version": str(number)},
                "metadata": {"signature_def": {"signature_def": servable.signature_defs}},
            }
        )

    async def predict(self, request: Request) -> Response:
        name, number, _ = _target(request, (":predict",))
        _, servable = self.repository.find(name, number)
        if self.in_flight >= self.limits.max_queue:
            raise RefusedError(
                503, f"The queue is at its limit of {self.limits.max_queue} requests. Try again."
            )
        self.in_flight += 1
        try:
            body = await self._body(request)
            is_large = len(body) > _LARGE_BODY
            asked = (
                await asyncio.to_thread(Predict.parse, body) if is_large else Predict.parse(body)
            )
            outputs = await servable.predict(asked, self.limits.max_batch, is_large)
            return Response(asked.response(outputs), media_type="application/json")
        finally:
            self.in_flight -= 1

    async def _body(self, request: Request) -> bytearray:
        def require_fit(size: int) -> None:
            if size > self.limits.max_body * 2**20:
                raise RefusedError(
                    413,
                    f"The body is over the limit of {self.limits.max_body} MiB. Send fewer images "
                    "at once, or send them encoded to the signature serve_bytes.",
                )

        require_fit(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(SECONDS_TO_SEND_A_BODY):
                async for chunk in request.stream():
                    body += chunk
                    require_fit(len(body))
        except (TimeoutError, ClientDisconnect) as error:
            problem = f"The body did not arrive within {SECONDS_TO_SEND_A_BODY} seconds."
            raise RefusedError(408, problem) from error
        return body


def _target(request: Request, actions: tuple[str, ...]) -> tuple[str, int | None, str]:
    """Returns the model's name, its version if one is given, and what is asked of it."""
    match = _TARGET.fullmatch(request.path_params["target"])
    if not match or (match[3] or "") not in actions:
        raise bad_request(
            f"Malformed request: {request.method} {request.url.path}. Expected "
            f"/v1/models/NAME[/versions/N]{actions[-1]}"
        )
    return match[1], int(match[2]) if match[2] else None, match[3]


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


def _json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
