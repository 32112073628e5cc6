"""What bounds the server's time and memory, and what it needs in order to start."""

import asyncio
import base64
import importlib.util
import io
import json
import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from PIL import Image
from support import assert_close
from uvicorn.server import ServerState

import tfinv
from tfinv import InputError
from tfinv.server import connections, servable
from tfinv.server.admission import Queue
from tfinv.server.limits import RefusedError, ServerLimits
from tfinv.server.process import serve
from tfinv.server.protocol import Predict

REQUEST = b"GET / HTTP/1.1\r\nHost: here\r\n\r\n"
PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("sent", "trickles", "answers"),
    [(b"", False, 0), (REQUEST[:-4], True, 0), (REQUEST + REQUEST[:-4], True, 1)],
)
def test_headers_that_never_end_meet_a_time_limit(sent, trickles, answers, monkeypatch):
    monkeypatch.setattr(connections, "SECONDS_TO_SEND_HEADERS", 0.1)

    async def slow_app(scope, receive, send):
        await asyncio.sleep(0.3)  # an answer may take longer than the limit
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def talk():
        config = uvicorn.Config(slow_app, log_config=None)
        listener = await asyncio.get_running_loop().create_server(
            lambda: connections.Connection(config, ServerState(), {}), "127.0.0.1", 0
        )
        async with listener, asyncio.timeout(30):
            reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
            writer.write(sent)
            heard = b""
            while not reader.at_eof():
                try:
                    heard += await asyncio.wait_for(reader.read(1000), 0.03)
                except TimeoutError:
                    writer.write(b"x" * trickles)
                except ConnectionError:
                    break
            writer.close()
        return heard

    assert asyncio.run(talk()).count(b"204 No Content") == answers


def test_the_real_server_has_that_limit(tmp_path, monkeypatch):
    configs = []
    monkeypatch.setattr(uvicorn.Server, "run", lambda server, _: configs.append(server.config))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    serve(tmp_path, "127.0.0.1", 0, ServerLimits(), None, 1)
    assert [config.http for config in configs] == [connections.Connection]


def test_files_are_decoded_and_scored_a_batch_at_a_time(models, tmp_path, random, monkeypatch):
    monkeypatch.setattr(servable, "MOST_BYTES_A_BATCH", 2 * 4 * 6 * 8 * 3)
    batches = []
    model = servable.Servable(tfinv.export(models["colour"], tmp_path), None, 8, batches.append)
    images = random.integers(0, 256, (5, 6, 8, 3), np.uint8)
    files = []
    for image in images:
        Image.fromarray(image).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())

    def answer(files):
        instances = [{"b64": base64.b64encode(file).decode()} for file in files]
        body = json.dumps({"signature_name": "serve_bytes", "instances": instances}).encode()
        queue = Queue(ServerLimits())
        with queue.readers, queue.place() as place:
            return asyncio.run(model.answer(Predict(body, queue.limits), place))[0]

    assert_close(answer(files)["scores"], models["colour"].predict(images))
    assert batches == [2, 2, 1]
    with pytest.raises(RefusedError, match="Image 5 cannot be read"):
        answer([*files, b"junk"])


@pytest.mark.parametrize("requirement", PROJECT["optional-dependencies"]["serve"])
def test_each_missing_library_of_the_extra_is_named(requirement, tmp_path, monkeypatch):
    package = re.match(r"[\w-]+", requirement)[0]
    module = package.replace("-", "_")
    assert importlib.util.find_spec(module)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"Serving needs {module}. Install .* `serve` extra"):
        serve(tmp_path, "127.0.0.1", 0, ServerLimits(), None, 1)
