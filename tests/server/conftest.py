import http.client
import json
import re
import subprocess
import sys
import threading
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import TINY

import tfinv


class Server:
    """The real command, on a free port of loopback."""

    def __init__(self, root, *options):
        self.root, self.log = root, []
        command = [sys.executable, "-m", "tfinv", "serve", root, "--port", "0", "--poll", "0.05"]
        self.process = subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True)
        for line in self.process.stderr:
            self.log.append(line)
            if found := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                self.url, self.port = found[0], int(found[1])
                break
        else:
            raise AssertionError("".join(self.log))
        self._reader = threading.Thread(target=self.log.extend, args=[self.process.stderr])
        self._reader.start()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, path, body=None):
        """Returns the status and the JSON of a GET or, with a body, of a POST."""
        connection = self.connect()
        try:
            content = json.dumps(body, default=np.ndarray.tolist) if type(body) is dict else body
            connection.request("GET" if body is None else "POST", path, content)
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def states(self, name):
        _, answer = self.ask(f"/v1/models/{name}")
        return {row["version"]: row["state"] for row in answer.get("model_version_status", ())}

    def wait_for(self, name, states):
        deadline = time.monotonic() + 60
        while self.states(name) != states:
            assert time.monotonic() < deadline, (self.states(name), self.log)
            time.sleep(0.02)

    def stop(self):
        self.process.terminate()
        self.process.wait(60)
        self._reader.join()
        self.process.stderr.close()


@pytest.fixture(scope="session")
def models():
    keras.utils.set_random_seed(0)
    grey = tfinv.models.build("mlp", (12, 12, 1), 3, **TINY["mlp"])
    colour = tfinv.models.build("mlp", (6, 8, 3), 2, **TINY["mlp"])
    return {
        "grey": tfinv.load(grey, pad=2, class_names=["<b>bold</b>", "grün", "=c"]),
        "colour": tfinv.load(colour),
    }


@pytest.fixture(scope="session")
def server(tmp_path_factory, models):
    root = tmp_path_factory.mktemp("served")
    for name, model in models.items():
        tfinv.export(model, root / name)

    @tf.function(
        input_signature=[tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.string)]
    )
    def repeat(count, text):
        return {
            "number": tf.strings.to_number(text) * tf.cast(count, "float32"),
            "echo_bytes": text,
        }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
    def half(x):
        return x / 2

    signatures = {"serving_default": half, "repeat": repeat}
    tf.saved_model.save(tf.Module(), str(root / "foreign" / "7"), signatures)
    running = Server(
        root, "--max-body", "1", "--max-batch", "8", "--max-queue", "20", "--versions", "2"
    )
    yield running
    running.stop()


@pytest.fixture
def start_server():
    started = []
    yield lambda root: started.append(Server(root)) or started[-1]
    for running in started:
        running.stop()
