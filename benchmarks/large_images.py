"""Peak memory of the commands on photos of 50 megapixels, and on a model of 1,024 px.

    python benchmarks/large_images.py [ROW...]

Each row runs in a process of its own, and the figure is its peak resident size. The models are
tiny, so that it is tfinv's own memory which shows. Needs Linux, and the `serve` and `dev` extras.
"""

import base64
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from memory import peak_mebibytes, write_photos

SIZE = (8660, 5774)
KINDS = ("rgb", "rgba", "palette", "grey16", "rgb16")
ONLY_SHIFTS = "--translate 2 --rotate 0 --scale 1 1"
COMMANDS = {
    "predict-small": "predict 64.keras small/a/0.jpg",
    **{f"predict-{kind}": f"predict 64.keras {kind}.png {kind}-again.png" for kind in KINDS},
    "evaluate-originals": "evaluate 64.keras --data large --jpeg 95 --resizers",
    "train": "train cnn-minimal --data mixed --epochs 1 --set filters=4 --jpeg 95 --out run",
    "audit-1024": f"audit 1024.keras --data small --limit 100 {ONLY_SHIFTS} --out audit",
}
# The model, the file, its copies in a request, and the clients that send at once.
UPLOADS = {
    "serve-small": (64, "small/a/0.jpg", 1, 4),
    "serve-rgba": (64, "rgba.png", 1, 4),
    "serve-rgb16": (64, "rgb16.png", 1, 4),
    "serve-1024": (1024, "small/a/0.jpg", 128, 1),
}


def write_inputs(folder: Path) -> None:
    import cv2
    import keras
    import numpy as np
    from PIL import Image

    os.chdir(folder)
    patch = np.random.default_rng(0).integers(0, 256, (30, 40, 4), np.uint8)
    rgba = Image.fromarray(patch).resize(SIZE, Image.Resampling.NEAREST)
    rgba.save("rgba.png")
    rgba.convert("RGB").save("rgb.png")
    palette = Image.fromarray(patch).quantize().resize(SIZE)
    palette.save("palette.png")
    twelve_bits = np.asarray(rgba, np.uint16)[..., :3] * 16
    cv2.imwrite("rgb16.png", twelve_bits)
    cv2.imwrite("grey16.png", twelve_bits[..., 0])
    for kind in KINDS:
        os.link(f"{kind}.png", f"{kind}-again.png")
    write_photos(Path("small"), 150)
    write_photos(Path("mixed"), 60)
    for kind, label in zip(("rgb", "rgba", "palette"), "abc", strict=True):
        Path("large", label).mkdir(parents=True)
        os.link(f"{kind}.png", f"large/{label}/{kind}.png")
        os.link(f"{kind}.png", f"mixed/{label}/{kind}.png")
    for side in (64, 1024):
        maps = [keras.layers.Conv2D(8, 3, 4, "same", activation="relu") for _ in range(2)]
        head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]
        keras.Sequential([keras.Input((side, side, 3)), *maps, *head]).save(f"{side}.keras")


def serving_peak(folder: Path, side: int, file: str, copies: int, clients: int) -> float:
    if not (folder / f"served-{side}").exists():
        peak_mebibytes(f"export {side}.keras --out served-{side}/model", folder)
    image = {"b64": base64.b64encode((folder / file).read_bytes()).decode()}
    body = {"signature_name": "serve_bytes", "instances": [image] * copies}
    command = [sys.executable, "-m", "tfinv", "serve", f"served-{side}", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(filter(None, (re.search(r"http://\S+", x) for x in server.stderr)))[0]

            def send(_: int) -> None:
                requests.post(f"{address}/v1/models/model:predict", json=body).raise_for_status()

            with ThreadPoolExecutor(clients) as pool:
                list(pool.map(send, range(clients)))
            status = Path(f"/proc/{server.pid}/status").read_text()
        finally:
            server.terminate()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def main(rows: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # Apart, since a process starts with the peak of the one that made it.
        writer = multiprocessing.Process(target=write_inputs, args=[folder])
        writer.start()
        writer.join()
        for row in rows or [*COMMANDS, *UPLOADS]:
            if row in COMMANDS:
                peak, _ = peak_mebibytes(COMMANDS[row], folder)
            else:
                peak = serving_peak(folder, *UPLOADS[row])
            print(f"{row:20}{peak:8,.0f} MiB", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
