"""What is said when the hub does not deliver. The hub here is a server on loopback."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub.constants
import pytest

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


def test_a_hub_that_is_down(use_hub_at):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        use_hub_at(closed.getsockname()[1])
        with pytest.raises(InputError, match=r"not in the cache.*cannot be reached \(.*refused"):
            tfinv.load("hf://some/model")


def test_a_name_that_is_none(use_hub_at):
    with pytest.raises(InputError, match="Write hf://OWNER/NAME"):
        tfinv.load("hf://too/many/parts")
