"""Each kind of request that TensorFlow Serving's documentation and tests show."""

import gzip
import json
import math
import shutil

import pytest

from tfinv.files import write_text

LINE, FOREIGN = "/v1/models/line", "/v1/models/foreign:predict"


@pytest.mark.parametrize(
    ("path", "body", "answer"),
    [
        # The input is declared as (None, 1), and the model is left to judge.
        (f"{LINE}:predict", {"instances": [1.0, 2.0, 5.0]}, {"predictions": [4, 7, 16]}),
        (f"{LINE}:predict", {"instances": [[1, 2], [0, 3]]}, {"predictions": [[4, 7], [1, 10]]}),
        (f"{LINE}:predict", {"instances": [{"x": [1]}], "id": [1, "a"]}, {"predictions": [[4]]}),
        (f"{LINE}:predict", {"inputs": {"x": [[1]], "spare": None}}, {"outputs": [[4]]}),
        (f"{LINE}:predict", {"inputs": 2, "signature_name": ""}, {"outputs": 7}),
        (FOREIGN, {"inputs": []}, {"outputs": []}),
        (FOREIGN, {"inputs": [-math.inf, 1e300, 1e-300]}, {"outputs": [-math.inf, math.inf, 0]}),
        (
            FOREIGN,
            {"signature_name": "scalars", "inputs": {"x": 0.1, "negate": True}},
            {"outputs": -0.1},
        ),
        (
            FOREIGN,
            {
                "signature_name": "repeat",
                "inputs": {"count": [2, 3], "text": ["1E1", {"b64": "Mg"}]},
            },
            {"outputs": {"number": [20, 6], "echo_bytes": [{"b64": "MUUx"}, {"b64": "Mg=="}]}},
        ),
        (
            f"{LINE}/versions/1:regress",
            {"signature_name": "value", "examples": [{"x": 1.0}, {"x": [2.0], "extra": True}]},
            {"results": [4, 8]},
        ),
        (
            f"{LINE}:regress",
            {"signature_name": "value", "context": {"extra": 10}, "examples": [{"x": 0.0}] * 2},
            {"results": [11, 11]},
        ),
        (
            f"{LINE}:classify",
            {"signature_name": "scored", "examples": [{"x": 1.0}]},
            {"results": [[["", 4]]]},
        ),
        (
            f"{LINE}:classify",
            {
                "signature_name": "named",
                "examples": [{"x": 1.0, "word": "NaN"}, {"x": 2e0, "word": {"b64": "Y2F0"}}],
            },
            {"results": [[["NaN", 4]], [["cat", 7]]]},
        ),
    ],
)
def test_a_request_is_answered_as_tensorflow_serving_does(server, path, body, answer):
    assert server.ask(path, body) == (200, answer)


@pytest.mark.parametrize(
    ("call", "body", "status", "message"),
    [
        ("regress", {"examples": []}, 400, "at least one"),
        ("regress", {"examples": [1]}, 400, "list of objects"),
        ("regress", {"examples": [{"x": 1}]}, 400, "cannot take this input"),
        ("regress", {"examples": [{"x": [[1.0]]}]}, 400, "flat list"),
        ("regress", {"examples": [{"x": None}]}, 400, 'feature "x"'),
        ("regress", {"examples": [{"x": 1.0}] * 9}, 400, "limit is 8"),
        ("regress", {"examples": [{}] * 8, "context": {"word": "a" * 2**18}}, 413, "context"),
        ("classify", {"examples": [{"x": 1.0}]}, 400, "classes or scores"),
    ],
)
def test_bad_examples_are_told_their_cause(server, call, body, status, message):
    found, answer = server.ask(f"{LINE}:{call}", {"signature_name": "value", **body})
    assert found == status
    assert message in answer["error"]


@pytest.mark.parametrize(
    ("signature", "body", "message"),
    [
        ("dense", {"instances": [1, 2]}, "x must have the shape ?x2, batch first, not 2."),
        ("repeat", {"inputs": {"count": [1]}}, "Name each"),
        ("repeat", {"instances": [1]}, "Name just those"),
        ("repeat", {"inputs": {"count": [1.5], "text": ["1"]}}, "lists of int32"),
        ("repeat", {"inputs": {"count": [2**31], "text": ["1"]}}, "2147483648"),
        ("scalars", {"inputs": {"x": 1, "negate": 1}}, "lists of bool"),
        ("scalars", {"inputs": {"x": None, "negate": True}}, "lists of float64"),
    ],
)
def test_inputs_that_a_foreign_model_cannot_take(server, signature, body, message):
    status, answer = server.ask(FOREIGN, {"signature_name": signature, **body})
    assert status == 400
    assert message in answer["error"]


def test_a_gzip_body_is_read_and_held_to_the_limit_when_inflated(server):
    def ask(body, encoding="gzip"):
        return server.ask(FOREIGN, body, {"Content-Encoding": encoding})

    plain = b'{"instances": [3]}'
    packed = gzip.compress(plain)
    assert ask(packed) == (200, {"predictions": [1.5]})
    assert ask(gzip.compress(plain.ljust(2**20)))[0] == 200
    assert ask(gzip.compress(plain.ljust(2**20 + 1)))[0] == 413
    assert [ask(body)[0] for body in (plain, packed[:-4], packed * 2)] == [400] * 3
    assert ask(packed, "br")[0] == 415


def test_a_label_keeps_its_version_loaded_and_moves_only_to_one_that_works(server, tmp_path):
    def version(label):
        return (
            server.ask(f"{model}/labels/{label}/metadata")[1].get("model_spec", {}).get("version")
        )

    for number in "1234":
        shutil.copytree(server.root / "line" / "1", tmp_path / "labelled" / number)
    write_text(tmp_path / "labelled" / "version_labels.json", '{"stable": 1, "canary": 4}')
    folder, model = (tmp_path / "labelled").rename(server.root / "labelled"), "/v1/models/labelled"
    server.wait_for("labelled", dict.fromkeys("431", "AVAILABLE"))
    assert (version("stable"), version("canary")) == ("1", "4")
    assert server.ask(f"{model}/labels/stable:predict", {"inputs": [1]}) == (200, {"outputs": [4]})
    assert len(server.ask(f"{model}/labels/stable")[1]["model_version_status"]) == 1

    for content, complaint in (("[", "Cannot read labelled/"), ('{"stable": 9}', "labelled/9")):
        write_text(folder / "version_labels.json", content)
        server.wait_for_line(complaint)
        assert version("stable") == "1"
    assert version("canary") is None
    write_text(folder / "version_labels.json", json.dumps({"stable": 2}))
    server.wait_for("labelled", dict.fromkeys("432", "AVAILABLE"))
    assert version("stable") == "2"
    shutil.rmtree(folder)


def test_every_listed_name_can_be_asked_for(server, tmp_path):
    names = ["a:b", "b:predict", "c\nd"]
    for name in names:
        shutil.copytree(server.root / "line", tmp_path / name).rename(server.root / name)
    server.wait_for("a:b", {"1": "AVAILABLE"})
    for name in names[1:]:
        server.wait_for_line(f"Cannot serve {name!r}")
    assert {model["name"] for model in server.ask("/v1/models")[1]["models"]} & {*names} == {"a:b"}
    for spelling in ("a:b", "a%3Ab"):
        assert server.ask(f"/v1/models/{spelling}:predict", {"inputs": [0]})[1] == {"outputs": [1]}
    for name in names:
        shutil.rmtree(server.root / name)
