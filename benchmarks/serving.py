"""`tfinv serve` under 16 one-image clients, with batching and without. Needs Linux.

    python benchmarks/serving.py [PRESET]...

The clients share the machine with the server, so they are bare sockets in one event loop.
"""

import asyncio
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


@contextlib.contextmanager
def serving(root, *options):
    command = [sys.executable, "-m", "tfinv", "serve", root, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = next(filter(None, (re.search(r"1:(\d+)$", line) for line in process.stderr)))
            yield int(found[1]), process.pid
        finally:
            process.terminate()


def load(port, name, image, goes_on):
    """Returns the requests a second, their latencies, the errors, and the last prediction."""
    body = json.dumps({"instances": [image.round(3).tolist()]})
    head = f"POST /v1/models/{name}:predict HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
    request, latencies, errors, answers = f"{head}\r\n\r\n{body}".encode(), [], [], []

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while goes_on(len(latencies), time.perf_counter() - started):
            sent = time.perf_counter()
            writer.write(request)
            headers = await reader.readuntil(b"\r\n\r\n")
            answers[:] = [await reader.readexactly(int(re.search(rb"length: (\d+)", headers)[1]))]
            latencies.append(time.perf_counter() - sent)
            if not headers.startswith(b"HTTP/1.1 200"):
                errors.append(answers[0])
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
    cells = [
        f"{statistics.median(rate):,.0f} | "
        + " / ".join(f"{1000 * t:.0f}" for t in np.percentile(times, [50, 95, 99]))
        for rate, times in zip(rates, latencies, strict=True)
    ]
    print(f"| `{name}` | {' | '.join(cells)} | {np.median(np.divide(*rates)):.2f}x |", flush=True)


def endure(folder, image, port, pid):
    def mebibytes():
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024

    sizes, failures = [mebibytes()], 0
    for _ in range(5):
        failures += len(load(port, folder.name, image, lambda done, _: done < LONG_RUN / 5)[2])
        sizes.append(mebibytes())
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


def main(presets):
    hide_library_logs()
    with tempfile.TemporaryDirectory() as root:
        models, images = {}, {}
        for name in presets:
            network, pad = tfinv.models.build(name), tfinv.models.PRESETS[name].pad
            models[name] = tfinv.load(network, pad=pad)
            tfinv.export(models[name], Path(root, name))
            _, height, width, channels = network.input_shape
            images[name] = np.random.default_rng(0).random(
                (height - 2 * pad, width - 2 * pad, channels)
            )
        with serving(root) as (port, pid), serving(root, "--no-batching") as (unbatched, _):
            print("| Model | Batched, a second | ms | Not batched | ms | Ratio |")
            print("|---|--:|--:|--:|--:|--:|")
            for name in presets:
                compare(name, models[name], images[name], (port, unbatched))
            endure(Path(root, presets[0]), images[presets[0]], port, pid)


if __name__ == "__main__":
    main(sys.argv[1:] or ["cnn", "mlp", "cnn-gti", "stn", "capsnet-small"])
