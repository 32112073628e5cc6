"""`tfinv serve` under 16 clients: one image each, batched and not, then 29 MiB each. Needs Linux.

    python benchmarks/serving.py [PRESET or large]...

The clients share the machine with the server, so they are bare sockets in one event loop.
"""

import asyncio
import collections
import contextlib
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np

import tfinv
from tfinv.cli.quiet import hide_library_logs

CLIENTS, SECONDS_A_ROUND, ROUNDS, LONG_RUN = 16, 2, 3, 10_000
LARGE_BATCH = (36, 224, 224, 3)


@contextlib.contextmanager
def serving(root, *options):
    command = [sys.executable, "-m", "tfinv", "serve", root, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = next(filter(None, (re.search(r"1:(\d+)$", line) for line in process.stderr)))
            yield int(found[1]), process.pid
        finally:
            process.terminate()


def mebibytes(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def predict_request(name, images):
    body = json.dumps({"instances": images.tolist()})
    head = f"POST /v1/models/{name}:predict HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


async def exchange(reader, writer, request):
    """Returns the status, the headers and the body of the answer."""
    for start in range(0, len(request), 2**20):
        writer.write(request[start : start + 2**20])
        await writer.drain()
    headers = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(re.search(rb"length: (\d+)", headers)[1]))
    return int(headers.split()[1]), headers, body


def load(port, name, image, goes_on):
    """Returns the requests a second, their latencies, the errors, and the last prediction."""
    request, latencies, errors, answers = predict_request(name, image[None].round(3)), [], [], []

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while goes_on(len(latencies), time.perf_counter() - started):
            sent = time.perf_counter()
            status, _, answer = await exchange(reader, writer, request)
            latencies.append(time.perf_counter() - sent)
            answers[:] = [answer]
            if status != 200:
                errors.append(answer)
        writer.close()

    async def everyone():
        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    started = time.perf_counter()
    asyncio.run(everyone())
    rate = len(latencies) / (time.perf_counter() - started)
    return rate, latencies, errors, json.loads(answers[0])["predictions"][0]


def compare(name, model, image, ports):
    rates, latencies = [[], []], [[], []]
    for _ in range(ROUNDS):
        for side, port in enumerate(ports):
            rate, times, errors, last = load(port, name, image, lambda _, t: t < SECONDS_A_ROUND)
            if errors or not np.allclose(
                last["scores"], model.predict(image[None].round(3)), 0, 1e-4
            ):
                raise SystemExit(f"{name} was answered wrongly: {errors[:1]}")
            rates[side].append(rate)
            latencies[side] += times
    batched, unbatched = (round(statistics.median(side)) for side in rates)
    percentiles = " | ".join(
        " / ".join(f"{1000 * taken:.0f}" for taken in np.percentile(times, [50, 95, 99]))
        for times in latencies
    )
    throughput = f"{batched:,} | {unbatched:,} | {batched / unbatched:.2f}x"
    print(f"| `{name}` | {throughput} | {percentiles} |", flush=True)


def endure(folder, image, port, pid):
    sizes, failures = [mebibytes(pid)], 0
    for _ in range(5):
        failures += len(load(port, folder.name, image, lambda done, _: done < LONG_RUN / 5)[2])
        sizes.append(mebibytes(pid))
    print(
        f"{folder.name}: MiB over {LONG_RUN:,} requests:",
        *map(round, sizes),
        f"; {failures} errors",
    )

    staged = Path(shutil.copytree(folder / "1", folder / ".next"))

    def swapping(_, elapsed):
        if elapsed > 1 and staged.exists():
            staged.rename(folder / "2")
        return elapsed < 6

    _, times, errors, _ = load(port, folder.name, image, swapping)
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/v1/models/{folder.name}") as answer:
        newest = json.load(answer)["model_version_status"][0]
    print(
        f"Across a swap to version {newest['version']} ({newest['state']}): {len(errors)} errors "
        f"in {len(times):,} requests, the slowest {1000 * max(times):.0f} ms"
    )


def flood(model, port, pid):
    """Each client sends one large body, and again after `Retry-After`, until it is answered."""
    images = np.random.default_rng(0).random(LARGE_BATCH).round(1)  # 29 MiB as JSON
    request, expected = predict_request("large", images), model.predict(images)
    statuses, health_seconds = collections.Counter(), []

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (answer := await exchange(reader, writer, request))[0] == 503:
            statuses[503] += 1
            await asyncio.sleep(int(re.search(rb"retry-after: (\d+)", answer[1])[1]))
        writer.close()
        status, _, body = answer
        statuses[status] += 1
        scores = [row["scores"] for row in json.loads(body).get("predictions", [])]
        if status != 200 or not np.allclose(scores, expected, 0, 1e-4):
            raise SystemExit(f"A large request was answered wrongly: {body[:200]}")

    async def everyone():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        clients = asyncio.gather(*(client() for _ in range(CLIENTS)))
        while not clients.done():
            sent = time.perf_counter()
            await exchange(reader, writer, b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n")
            health_seconds.append(time.perf_counter() - sent)
            await asyncio.sleep(0.02)
        writer.close()
        await clients

    Path(f"/proc/{pid}/clear_refs").write_text("5")  # starts the peak afresh
    before, started = mebibytes(pid), time.perf_counter()
    asyncio.run(everyone())
    print(
        f"{CLIENTS} bodies of {len(request) / 2**20:.1f} MiB at once: {statuses[200]} answered in "
        f"{time.perf_counter() - started:.1f} s, after {statuses[503]} refusals with 503. The "
        f"server grew from {before:,.0f} MiB by {mebibytes(pid, 'VmHWM') - before:,.0f} MiB at its "
        f"peak. /health took a median of {1000 * statistics.median(health_seconds):.0f} ms, and "
        f"at most {1000 * max(health_seconds):.0f} ms, in {len(health_seconds)} calls."
    )


def photo_network():
    """Four convolutions with a stride of 2, at the usual size of photos."""
    import keras  # not before the libraries' logs are hidden

    convolutions = [keras.layers.Conv2D(n, 3, 2, activation="relu") for n in (32, 64, 128, 256)]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(10)]
    return keras.Sequential([keras.Input(LARGE_BATCH[1:]), *convolutions, *head])


def large_bodies(root):
    """It has a server of its own, since memory that was freed earlier would hide growth."""
    model = tfinv.load(photo_network())
    tfinv.export(model, root / "large")
    with serving(root) as (port, pid):
        flood(model, port, pid)


def single_images(root, presets):
    models, images = {}, {}
    for name in presets:
        network, pad = tfinv.models.build(name), tfinv.models.PRESETS[name].pad
        models[name] = tfinv.load(network, pad=pad)
        tfinv.export(models[name], root / name)
        _, height, width, channels = network.input_shape
        images[name] = np.random.default_rng(0).random(
            (height - 2 * pad, width - 2 * pad, channels)
        )
    with serving(root) as (port, pid), serving(root, "--no-batching") as (unbatched, _):
        print("| Model | Batched | Not batched | Ratio | Latency, batched | Latency, not batched |")
        print("|---|--:|--:|--:|--:|--:|")
        for name in presets:
            compare(name, models[name], images[name], (port, unbatched))
        endure(root / presets[0], images[presets[0]], port, pid)


def main(names):
    hide_library_logs()
    with tempfile.TemporaryDirectory() as folder:
        if "large" in names:
            large_bodies(Path(folder, "large"))
        if presets := [name for name in names if name != "large"]:
            single_images(Path(folder, "presets"), presets)


if __name__ == "__main__":
    main(sys.argv[1:] or ["large", "cnn", "mlp", "cnn-gti", "stn", "capsnet-small"])
