"""An export of an earlier release is served on the routes that its clients know."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import uvicorn
from released.probes import V1
from typer.testing import CliRunner

import tfinv.cli


def test_the_server_answers_on_the_same_routes_for_a_stored_export(monkeypatch):
    with np.load(V1 / "expected.npz") as arrays:
        images, scores = arrays["images"] / 255, arrays["scores/runs/cnn"]
    models = ("/v1/models/cnn", "/v1/models/cnn/versions/1")
    routes = dict.fromkeys(["/", "/health", "/v1/models", *models])
    routes |= {f"{model}/metadata": None for model in models}
    routes |= {f"{model}:predict": json.dumps({"inputs": images.tolist()}) for model in models}
    answers, run = {}, uvicorn.Server.run

    def ask_then_stop(server, address):
        try:
            for route, body in routes.items():
                connection = http.client.HTTPConnection(*address, timeout=60)
                connection.request("POST" if body else "GET", route, body)
                response = connection.getresponse()
                answers[route] = response.status, response.read()
                connection.close()
        finally:
            server.should_exit = True

    def run_with_a_client(server, sockets):
        with ThreadPoolExecutor() as pool:
            asked = pool.submit(ask_then_stop, server, sockets[0].getsockname())
            run(server, sockets)
            asked.result()

    monkeypatch.setattr(uvicorn.Server, "run", run_with_a_client)
    for process_wide in ("signal.signal", "gc.freeze"):  # this process goes on to other tests
        monkeypatch.setattr(process_wide, lambda *_: None)
    done = CliRunner().invoke(tfinv.cli.app, ["serve", str(V1 / "exports"), "--port", "0"])
    assert done.exit_code == 0, done.output
    assert {route: status for route, (status, _) in answers.items()} == dict.fromkeys(routes, 200)
    outputs = json.loads(answers["/v1/models/cnn:predict"][1])["outputs"]
    np.testing.assert_allclose(outputs["scores"], scores, atol=1e-4)
