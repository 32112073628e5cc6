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
        self._reader = threading.Thread(target=self._read_log)
        self._reader.start()

    def _read_log(self):
        for line in self.process.stderr:
            self.log.append(line)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send(self, path, body=None, headers=()):
        """Returns the response to a GET or, with a body, to a POST, and its content."""
        connection = self.connect()
        try:
            content = json.dumps(body, default=np.ndarray.tolist) if type(body) is dict else body
            connection.request("GET" if body is None else "POST", path, content, dict(headers))
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()

    def ask(self, path, body=None, headers=()):
        """Returns the status and the JSON."""
        response, content = self.send(path, body, headers)
        return response.status, json.loads(content)

    def states(self, name):
        _, answer = self.ask(f"/v1/models/{name}")
        return {row["version"]: row["state"] for row in answer.get("model_version_status", ())}

    def until(self, is_done):
        deadline = time.monotonic() + 60
        while not (found := is_done()):
            assert time.monotonic() < deadline, self.log[-20:]
            time.sleep(0.02)
        return found

    def wait_for(self, name, states):
        self.until(lambda: self.states(name) == states)

    def wait_for_line(self, text):
        return self.until(lambda: [line for line in self.log if text in line])

    def wait_for_metric(self, line):
        self.until(lambda: line in self.send("/metrics")[1].decode().splitlines())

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


def save_tensorflow_1_model(path):
    """Saves 3x + 1 for numbers and for `tf.train.Example`s, as an Estimator would."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        records = v1.placeholder(tf.string)
        features = {
            "x": tf.io.FixedLenFeature([1], tf.float32),
            "extra": tf.io.FixedLenFeature([1], tf.int64, [0]),
            "word": tf.io.FixedLenFeature([1], tf.string, ["none"]),
        }
        parsed = tf.io.parse_example(tf.reshape(records, [-1]), features)
        score = 3 * parsed["x"] + 1 + tf.cast(parsed["extra"], tf.float32)
        x = v1.placeholder(tf.float32, [None, 1])

        def signature(inputs, outputs):
            described = (
                {name: v1.saved_model.build_tensor_info(tensor) for name, tensor in side.items()}
                for side in (inputs, outputs)
            )
            return v1.saved_model.build_signature_def(*described)

        signatures = {
            "serving_default": signature({"x": x}, {"y": 3 * x + 1}),
            "value": signature({"inputs": records}, {"outputs": score}),
            "scored": signature({"inputs": records}, {"scores": score}),
            "named": signature({"inputs": records}, {"scores": score, "classes": parsed["word"]}),
        }
        builder = v1.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


@pytest.fixture(scope="package")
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

    @tf.function(input_signature=[tf.TensorSpec([], tf.float64), tf.TensorSpec([], tf.bool)])
    def scalars(x, negate):
        return tf.where(negate, -x, x)

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.float32)])
    def dense(x):
        return x @ tf.ones((2, 1))

    signatures = {"serving_default": half, "repeat": repeat, "scalars": scalars, "dense": dense}
    save_tensorflow_1_model(root / "line" / "1")
    tf.saved_model.save(tf.Module(), str(root / "foreign" / "7"), signatures)
    limits = "--max-body 1 --max-batch 8 --max-queue 20 --max-in-flight 2 --versions 2"
    running = Server(root, *limits.split(), "--access-log")
    yield running
    running.stop()


@pytest.fixture
def start_server():
    started = []
    yield lambda root: started.append(Server(root)) or started[-1]
    for running in started:
        running.stop()
