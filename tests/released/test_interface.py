"""The released names, arguments, flags and routes are still there. Later code may add to them."""

import http.client
import inspect
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import uvicorn
from released import probes
from released.probes import V1
from typer.testing import CliRunner

import tfinv
import tfinv.cli

RELEASED = json.loads((V1 / "interface.json").read_text())
FOR_TRAINING = {
    "input_range": (0, 255),
    "mean": 0.5,
    "std": 2,
    "bgr": True,
    "output": 0,
    "scores": "logits",
    "imports": ["json"],
}
MODEL_OPTIONS = {**FOR_TRAINING, "class_names": ["a", "b"], "image_size": (8, 8), "pad": 1}


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_name_takes_the_same_arguments(name):
    item, released = probes.public_names()[name], RELEASED["names"][name]
    if released is None:
        return
    now = probes.arguments_of(item)
    for argument, promised in released.items():
        if argument in ("edge", "interpolation"):  # the images now decide these
            promised["default"] = None
        assert promised.items() <= now[argument].items(), argument
    required = {argument for argument in now if "default" not in now[argument]}
    assert required <= released.keys()


def test_errors_and_warnings_are_caught_as_before():
    assert issubclass(tfinv.InputError, ValueError)
    assert issubclass(tfinv.TfinvWarning, UserWarning)


@pytest.mark.parametrize("name", ["evaluate", "gti", "inspect", "export", "train"])
def test_a_function_takes_the_model_options(name, tmp_path):
    function, options, rest = getattr(tfinv, name), MODEL_OPTIONS, {}
    if name == "train":
        options, rest = FOR_TRAINING, {"data": "digits", "out": tmp_path / "run"}
    # They may come through `**`, so only a call tells: it must get as far as the missing file.
    with pytest.raises(tfinv.InputError, match=r"absent\.keras"):
        function(tmp_path / "absent.keras", **options, **rest)
    named = inspect.signature(function).parameters
    assert all(named[option].default is None for option in options.keys() & named.keys())


@pytest.mark.parametrize("preset", RELEASED["presets"])
def test_a_preset_has_the_same_options(preset):
    now = probes.plain(dict(tfinv.models.PRESETS[preset].options))
    assert RELEASED["presets"][preset].items() <= now.items()


def test_each_flag_takes_as_many_values():
    now = probes.commands()
    for command, flags in RELEASED["commands"].items():
        for flag, promised in flags.items():
            assert promised.items() <= now[command].get(flag, {}).items(), (command, flag)
    assert CliRunner().invoke(tfinv.cli.app, ["train", "-h"]).exit_code == 0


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
