"""The server against TensorFlow Serving's api_rest.md, its limits, and its life."""

import asyncio
import base64
import collections
import contextlib
import gzip
import io
import json
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from support import assert_close

import tfinv
from tfinv import InputError
from tfinv.server.batching import Batcher
from tfinv.server.limits import ServerLimits
from tfinv.server.process import serve
from tfinv.server.servable import Servable

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 1)).astype("uint8")
ARRAYS = IMAGES / 255
PREDICT = "/v1/models/grey:predict"


def encoded(image, file_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return {"b64": base64.b64encode(file.getvalue()).decode()}


def as_bytes(*items):
    return {"signature_name": "serve_bytes", "instances": list(items)}


def scores_of(answer):
    status, content = answer
    assert status == 200, content
    return np.array([row["scores"] for row in content["predictions"]])


def test_status_metadata_health_and_listing(server):
    ok = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    for path in ("/v1/models/grey", "/v1/models/grey/versions/1"):
        assert server.ask(path) == (200, {"model_version_status": [ok]})
        _, answer = server.ask(f"{path}/metadata")
        assert answer["model_spec"] == {"name": "grey", "signature_name": "", "version": "1"}
    default = answer["metadata"]["signature_def"]["signature_def"]["serving_default"]
    images = default["inputs"]["images"]
    assert images["dtype"] == "DT_FLOAT"
    assert [side["size"] for side in images["tensor_shape"]["dim"]] == ["-1", "8", "8", "1"]
    assert default["outputs"].keys() == {"scores", "probabilities", "class_id", "class_name"}
    assert server.ask("/health")[1]["status"] == "ok"
    assert {"grey", "colour"} < {model["name"] for model in server.ask("/v1/models")[1]["models"]}


def test_rows_and_columns_named_or_not(server, models):
    expected = models["grey"].predict(IMAGES)
    for instances in (ARRAYS, [{"images": image} for image in ARRAYS]):
        assert_close(scores_of(server.ask(PREDICT, {"instances": instances})), expected)
    for inputs in (ARRAYS, {"images": ARRAYS}):
        outputs = server.ask("/v1/models/grey/versions/1:predict", {"inputs": inputs})[1]["outputs"]
        assert_close(np.array(outputs["scores"]), expected)
        assert outputs["class_name"] == [models["grey"].class_names[n] for n in expected.argmax(1)]


def test_a_file_of_12_bits_sets_its_own_white_and_its_pixels_can_be_asked_for(server, models):
    levels = IMAGES[0].astype("uint16") * 16
    item = encoded(Image.fromarray(levels[..., 0]))
    file = base64.b64decode(item["b64"])
    answer = server.ask(PREDICT, as_bytes(item))
    assert_close(scores_of(answer), models["grey"].predict(levels[None] / 4095))
    status, answer = server.ask("/v1/models/grey/pixels", file)
    assert status == 200
    assert_close(np.array(answer["pixels"]), levels / 4095)
    for name, content, words in (("grey", b"", "an empty file"), ("foreign", file, "grey or RGB")):
        status, answer = server.ask(f"/v1/models/{name}/pixels", content)
        assert status == 400
        assert words in answer["error"]


def test_encoded_images_score_as_their_arrays_and_stand_upright(server, models):
    pictures = [Image.fromarray(image[..., 0]) for image in IMAGES]
    answer = server.ask(PREDICT, as_bytes(*map(encoded, pictures)))
    assert_close(scores_of(answer), models["grey"].predict(IMAGES))

    upright = Image.fromarray(IMAGES[0, :2, :3, 0]).resize((48, 32), Image.Resampling.NEAREST)
    exif = Image.Exif()
    exif[0x0112] = 6
    lying = encoded(upright.rotate(90, expand=True), "JPEG", exif=exif, quality=100)
    assert_close(*scores_of(server.ask(PREDICT, as_bytes(lying, encoded(upright)))), 1e-2)


def test_a_saved_model_that_is_not_ours(server):
    path = "/v1/models/foreign:predict"
    assert server.ask(path, {"instances": [1, 5.0]}) == (200, {"predictions": [0.5, 2.5]})
    assert server.ask(path, b'{"inputs": [Infinity]}') == (200, {"outputs": [float("inf")]})
    rows = {"signature_name": "repeat", "instances": [{"count": 2, "text": {"b64": "MS41"}}]}
    assert server.ask(path, rows)[1] == {
        "predictions": [{"number": 3, "echo_bytes": {"b64": "MS41"}}]
    }
    status, answer = server.ask(path, {**rows, "instances": [{"count": 2, "text": "two"}]})
    assert status == 400
    assert "could not correctly convert string: two" in answer["error"]


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/models/gray:predict", {"instances": [1]}, 404, "Latest(gray)"),
        ("/v1/models/grey/versions/2:predict", {"instances": [1]}, 404, "Specific(grey, 2)"),
        ("/v1/models/grey/versions/0", None, 404, "version 0 of model grey"),
        ("/v1/models/gray/metadata", None, 404, "Latest(gray)"),
        ("/v1/models/..", None, 404, "any versions"),
        ("/v1/models/..%2Fgrey:predict", {"instances": [1]}, 400, "Malformed"),
        ("/v1/models/grey:classify", {"examples": [{}]}, 400, "use :predict"),
        ("/v1/models/grey:predict", None, 400, "Malformed"),
        ("/v1/models/grey/version/1:predict", {"instances": [1]}, 400, "Malformed"),
        (f"/v1/models/grey/versions/{2**64}:regress", {"examples": [{}]}, 400, "Malformed"),
        ("/v1/models/grey/labels/stable:predict", {"instances": [1]}, 400, "label: stable"),
        ("/v1/models/gray/labels/stable", None, 404, "any versions"),
        ("/docs", None, 404, "Not Found"),
        (PREDICT, b"{", 400, "not JSON"),
        (PREDICT, b"\xff", 400, "not JSON"),
        (PREDICT, b"[]", 400, "either"),
        (PREDICT, {"instances": ARRAYS, "inputs": ARRAYS}, 400, "either"),
        (PREDICT, {"instances": []}, 400, "at least one"),
        (PREDICT, {"inputs": []}, 400, "?x8x8x1"),
        (PREDICT, {"instances": ARRAYS[..., 0]}, 400, "?x8x8x1, batch first, not 3x8x8"),
        (PREDICT, {"instances": [ARRAYS[0], ARRAYS[0, 1:]]}, 400, "all of one shape"),
        (PREDICT, {"instances": ARRAYS.astype(str)}, 400, "lists of float32"),
        (PREDICT, {"instances": ARRAYS * 1e60}, 400, "too large"),
        (PREDICT, {"instances": [{"image": ARRAYS[0]}]}, 400, "inputs are: images"),
        (PREDICT, {"instances": [{"b64": "AAAA"}]}, 400, "serve_bytes"),
        (PREDICT, {"instances": ARRAYS, "signature_name": "x"}, 400, "serving_default"),
        (PREDICT, {"instances": ARRAYS, "signature_name": 1}, 400, "must be a string"),
        (PREDICT, as_bytes({"b64": "no base64!"}), 400, "not valid base64"),
        (PREDICT, as_bytes(3), 400, '{"b64"'),
        (PREDICT, as_bytes(encoded(Image.new("L", (2, 2))), "text"), 400, "Image 1 cannot be read"),
        (PREDICT, {"instances": ARRAYS.repeat(3, axis=0)}, 400, "9 items, and the limit is 8"),
        (PREDICT, as_bytes(*[encoded(Image.new("1", (6000, 6000)))] * 2), 400, "64,000,000 pixels"),
        (PREDICT, b'{"x": "' + b"]" * 99 + b'", "inputs": ' + b"[" * 16, 400, "16 levels"),
        (PREDICT, b'{"x": [' + b"{}," * 250_000 + b"0]}", 400, "250,000 items"),
        (PREDICT, as_bytes(*[0] * 250_001), 400, "250,000 items"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_its_cause(server, path, body, status, message):
    found, answer = server.ask(path, body)
    assert (found, list(answer)) == (status, ["error"])
    assert message in answer["error"]


@contextlib.contextmanager
def begun(server, length):
    """Yields a request of which only the headers have been sent."""
    with contextlib.closing(server.connect()) as connection:
        connection.putrequest("POST", PREDICT)
        connection.putheader("Content-Length", length)
        connection.endheaders()
        yield connection


def test_a_large_body_is_refused_whether_or_not_it_gives_its_length(server):
    with begun(server, 2**20 + 1) as connection:
        assert connection.getresponse().status == 413
    assert server.ask(PREDICT, iter([b" " * 2**20, b"{}"]))[0] == 413


def until_status(server, status):
    deadline = time.monotonic() + 30
    while (answer := server.ask(PREDICT, {"instances": ARRAYS}))[0] != status:
        assert time.monotonic() < deadline
    return answer[1]


def test_a_full_queue_refuses_and_then_recovers(server):
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(begun(server, 10))
        assert "limit of 20 requests" in until_status(server, 503)["error"]
        assert server.ask("/health")[0] == 200
    assert len(until_status(server, 200)["predictions"]) == 3


def test_bytes_in_flight_are_bounded_while_small_requests_go_on(server):
    small = json.dumps({"instances": ARRAYS.tolist()}).encode()
    large = small + b" " * 2**19
    with begun(server, 2**20), begun(server, 2**20):
        server.wait_for_metric("tfinv_bytes_in_flight 2.097152e+06")
        for body, headers in (
            (large, {"Connection": "close"}),
            (iter([large]), {}),
            (gzip.compress(large), {"Content-Encoding": "gzip"}),
        ):
            response, content = server.send(PREDICT, body, headers)
            assert (response.status, response.headers["Retry-After"]) == (503, "1")
            assert b"limit of 2 MiB" in content
        assert server.ask(PREDICT, small)[0] == 200
    server.wait_for_metric("tfinv_bytes_in_flight 0.0")
    assert server.ask(PREDICT, large)[0] == 200


@pytest.mark.parametrize("pixel", ["NaN", "Infinity", "-Infinity", "1e999", "1E39"])
@pytest.mark.parametrize(("signature", "side"), [("serving_default", 8), ("serve_canvas", 12)])
def test_a_pixel_that_is_not_finite_is_refused(server, pixel, signature, side):
    body = json.dumps({"signature_name": signature, "inputs": [[[[0.5]] * side] * side]})
    status, answer = server.ask(PREDICT, body.replace("0.5", pixel, 1).encode())
    assert status == 400
    assert "NaN, an infinity or a number that is too large" in answer["error"]


def test_pixels_on_another_scale_are_answered_with_a_warning(server):
    def warning(pixels):
        response, _ = server.send("/v1/models/colour:predict", {"instances": pixels})
        assert response.status == 200
        return response.headers["Warning"]

    ramp = np.linspace(0, 1, 6 * 8 * 3).reshape(1, 6, 8, 3)
    assert warning(ramp) is warning(1.2 * ramp - 0.1) is None
    assert "from 0 to 255, but this model takes 0 to 1" in warning(255 * ramp)
    assert "from -1 to 1," in warning(2 * ramp - 1)
    server.ask("/after-the-warnings")
    server.wait_for_line("/after-the-warnings")
    (line,) = server.wait_for_line("Warning for colour")
    assert "from 0 to 255" in line


def test_metrics_and_the_access_log_count_what_was_asked(server):
    def samples():
        families = text_string_to_metric_families(server.send("/metrics")[1].decode())
        return collections.Counter(
            {
                (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
                for family in families
                for sample in family.samples
            }
        )

    before = samples()
    server.ask(PREDICT, {"instances": ARRAYS})
    server.ask(PREDICT, b"{")
    server.ask("/v1/models/made%1Bup:predict", b"{}")
    added = samples() - before
    assert added["tfinv_requests_total", "predict", "grey", "200"] == 1
    assert {key[1:] for key in added if key[0] == "tfinv_errors_total"} == {
        ("predict", "grey", "400"),
        ("predict", "", "404"),
    }
    assert added["tfinv_request_seconds_count", "predict", "grey"] == 2
    assert (added["tfinv_batch_size_count", "grey"], added["tfinv_batch_size_sum", "grey"]) == (
        1,
        3,
    )
    assert server.wait_for_line("127.0.0.1 POST /v1/models/made%1Bup:predict 404")


def test_waiting_requests_share_a_call_and_a_bad_one_fails_alone():
    calls, counted = [], []

    def run(inputs):
        calls.append(inputs["x"].shape)
        if (inputs["x"] < 0).any():
            raise ValueError("negative")
        return {"y": 2 * inputs["x"]}

    async def together(*batches):
        batcher = Batcher(run, most_rows=4, count=counted.append)
        asked = [batcher.submit({"x": np.array(batch)}) for batch in batches]
        answers = await asyncio.gather(*asked, return_exceptions=True)
        return [str(a) if isinstance(a, Exception) else a["y"].tolist() for a in answers]

    assert asyncio.run(together([1], [[7]], [2, 3], [4, 5], [6])) == [
        [2],
        [[14]],
        [4, 6],
        [8, 10],
        [12],
    ]
    assert (calls, counted) == ([(4,), (1, 1), (2,)], [4, 1, 2])
    assert asyncio.run(together([1], [-1], [2])) == [[2], "negative", [4]]


def test_requests_that_are_large_or_of_an_undeclared_shape_are_not_merged():
    async def batch_sizes(values, is_alone):
        counted = []
        batcher = Batcher(dict, most_rows=4, count=counted.append)
        inputs = {"x": np.zeros((1, values), "uint8")}
        await asyncio.gather(*(batcher.submit(inputs, is_alone) for _ in range(3)))
        return counted

    assert asyncio.run(batch_sizes(6 * 2**20, is_alone=False)) == [2, 1]
    assert asyncio.run(batch_sizes(1, is_alone=True)) == [1, 1, 1]


def test_concurrent_clients_each_get_their_own_answer(server, models, random):
    images = random.random((64, 1, 8, 8, 1))
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda batch: server.ask(PREDICT, {"instances": batch}), images))
    assert_close(
        np.concatenate(list(map(scores_of, answers))), models["grey"].predict(images[:, 0])
    )


def test_versions_swap_with_no_failed_request_and_a_broken_one_is_passed_over(server, models):
    folder, done, seen = server.root / "swapped", threading.Event(), []
    first, second = (
        tfinv.load(models["grey"].model, pad=2, class_names=[f"{name} {n}" for n in "abc"])
        for name in ("old", "new")
    )

    def current():
        status, answer = server.ask("/v1/models/swapped:predict", {"instances": ARRAYS})
        return answer["predictions"][0]["class_name"].split()[0] if status == 200 else status

    def keep_asking():
        while not done.wait(0.005):
            seen.append(current())

    tfinv.export(first, folder)
    server.wait_for("swapped", {"1": "AVAILABLE"})
    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(keep_asking) for _ in range(2)]
        try:
            tfinv.export(second, folder)
            server.wait_for("swapped", {"2": "AVAILABLE", "1": "AVAILABLE"})
            shutil.copytree(
                folder / "1", folder / "3", ignore=shutil.ignore_patterns("variables.*")
            )
            server.wait_for("swapped", {"3": "END", "2": "AVAILABLE", "1": "AVAILABLE"})
            assert current() == "new"
            shutil.copytree(folder / "1", folder / "3", dirs_exist_ok=True)  # the copy ends
            server.wait_for("swapped", {"3": "AVAILABLE", "2": "AVAILABLE"})
            assert current() == "old"
        finally:
            done.set()
    assert [client.exception() for client in clients] == [None, None]
    assert set(seen) == {"old", "new"}
    shutil.rmtree(folder)
    server.wait_for("swapped", {})


def test_a_link_out_of_the_root_is_not_served_and_sigterm_lets_requests_finish(
    server, start_server, tmp_path
):
    shutil.copytree(server.root / "grey", tmp_path / "grey")
    (tmp_path / "outside").symlink_to(server.root / "colour")
    own, body = start_server(tmp_path), json.dumps({"instances": ARRAYS.tolist()}).encode()
    with begun(own, len(body)) as connection:
        assert own.ask("/v1/models/outside")[0] == 404
        own.process.terminate()
        with contextlib.suppress(ConnectionError):
            while own.ask("/health"):  # until it has stopped listening
                time.sleep(0.02)
        connection.send(body)
        assert len(json.load(connection.getresponse())["predictions"]) == 3
    assert own.process.wait(60) == 0
    assert not any("/health" in line for line in own.log)  # the access log is off by default


def test_a_wrong_folder_or_a_busy_port_is_named(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for root, message in (
            (tmp_path / "missing", "is no folder"),
            (server.root / "grey" / "1", "NAME/VERSION"),
            (tmp_path, "Choose another `port`"),
        ):
            with pytest.raises(InputError, match=message):
                serve(root, "127.0.0.1", busy.getsockname()[1], ServerLimits(), True, 1)


@pytest.mark.parametrize(("batching", "is_merged"), [(None, False), (True, True)])
def test_a_foreign_model_gets_each_request_alone_unless_asked(batching, is_merged, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
    def total(x):
        return x * 0 + tf.reduce_sum(x)

    tf.saved_model.save(tf.Module(), str(tmp_path), total)
    (batcher,) = Servable(tmp_path, batching, 8, lambda rows: None)._batchers.values()

    async def together():
        return await asyncio.gather(*(batcher.submit({"x": np.float32([x])}) for x in (1, 2)))

    answers = [answer["output_0"].item() for answer in asyncio.run(together())]
    assert answers == ([3, 3] if is_merged else [1, 2])
