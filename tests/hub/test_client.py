"""What is said when the hub does not deliver. The hub here is a server on loopback."""

import hashlib
import socket
import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub.constants
import keras_hub
import numpy as np
import pytest
import timm
from timm.models._hub import save_for_hf

import tfinv
from tfinv import InputError


@pytest.fixture
def use_hub_at(monkeypatch, tmp_path):
    def use(port):
        url = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", f"http://127.0.0.1:{port}")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries
    return use


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (401, "RepoNotFound", r"does not offer hf://some/model \(HTTP 401\).*HF_TOKEN"),
        (403, "GatedRepo", r"does not offer hf://some/model \(HTTP 403\).*accept its terms"),
        (404, "EntryNotFound", r"has no config\.json.*download that and give its path"),
        (404, "RevisionNotFound", "hf://some/model has no revision"),
        (503, "", r"the hub cannot be reached \(.*503.*give its path"),
    ],
)
def test_a_refusal_is_explained(status, code, message, use_hub_at):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        use_hub_at(server.server_port)
        with pytest.raises(InputError, match=message):
            tfinv.load("hf://some/model")
        server.shutdown()


@pytest.fixture
def commits(use_hub_at, tmp_path):
    """Serves `some/model` from a folder for each commit. Yields those, and the branches."""
    folders = {letter * 40: tmp_path / letter for letter in "ab"}
    branches = {"main": "b" * 40, "refs%2Fpr%2F1": "a" * 40}

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            *_, revision, name = self.path.split("/")
            commit = branches.get(revision, revision)
            file = folders[commit] / name
            content = file.read_bytes() if file.exists() else b""
            self.send_response(200 if content else 404)  # as a mirror does, with no error code
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        use_hub_at(server.server_port)
        yield folders, branches
        server.shutdown()


def test_a_revision_picks_the_files_and_its_commit_is_recorded(commits):
    folders, _ = commits
    for folder in folders.values():
        data = {"input_size": (3, 32, 32)}
        model = timm.create_model("test_convnext", num_classes=3)
        save_for_hf(model, folder, safe_serialization=True, data_config=data)
    images = np.random.default_rng(0).random((4, 32, 32, 3), "float32")
    names = ["hf://some/model@refs/pr/1", "hf://some/model"]
    first, second = (tfinv.load(name).predict(images) for name in names)
    np.testing.assert_array_equal(first, tfinv.load(folders["a" * 40]).predict(images))
    assert not np.allclose(first, second)
    with warnings.catch_warnings(action="ignore", category=tfinv.TfinvWarning):  # they are random
        results = tfinv.evaluate(names, images, translate=1, skip="all", verbose=False)
    assert results.about["revisions"] == {
        "model@refs-pr-1": f"hf://some/model@{'a' * 40}",
        "model": f"hf://some/model@{'b' * 40}",
    }


def test_a_run_goes_on_from_its_own_commit_when_the_branch_has_moved(commits, tmp_path):
    folders, branches = commits
    for folder in folders.values():
        backbone = keras_hub.models.ResNetBackbone(
            [64], [3], [64, 4], [1, 1], [1, 2], "basic_block"
        )
        keras_hub.models.ResNetImageClassifier(backbone, 2).save_to_preset(str(folder))
    data = np.random.default_rng(0).random((10, 8, 8, 3), "float32"), [0, 1] * 5
    options = {"out": tmp_path / "run", "verbose": False}
    tfinv.train("hf://some/model", data, epochs=1, **options)
    branches["main"] = "a" * 40
    run = tfinv.train("hf://some/model", data, epochs=2, resume=True, **options)
    assert (run.outcome.epochs, run.card.revision) == (2, f"hf://some/model@{'b' * 40}")


def test_a_hub_that_is_down(use_hub_at):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        use_hub_at(closed.getsockname()[1])
        with pytest.raises(InputError, match=r"not in the cache.*cannot be reached \(.*refused"):
            tfinv.load("hf://some/model")


def test_a_name_that_is_none(use_hub_at):
    with pytest.raises(InputError, match="Write hf://OWNER/NAME"):
        tfinv.load("hf://too/many/parts")
