"""Peak memory of each command on a folder of photos and on ten times as many, and at 1,024 px.

    python benchmarks/memory.py [IMAGES] [--photos PHOTOS]

Each command runs in a process of its own, and the figure is its peak resident size. Needs Linux.
With PHOTOS, of ImageNet's classes, it also audits resnet18, which needs the `hub` extra.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 128
GROWTH = 10


def write_photos(folder: Path, count: int) -> None:
    """Writes JPEGs of mixed sizes, in three classes that differ in colour."""
    random = np.random.default_rng(0)
    for index in range(count):
        patch = random.integers(0, 160, (8, 8, 3), np.uint8)
        patch[..., index % 3] += 80
        path = folder / "abc"[index % 3] / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(patch).resize(random.integers(130, 200, 2).tolist()).save(path)


def peak_mebibytes(command: str, folder: Path) -> tuple[float, float]:
    started = time.monotonic()
    arguments = [sys.executable, "-m", "tfinv", *command.split()]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"tfinv {command} failed")
    return usage.ru_maxrss / 1024, time.monotonic() - started


def main(count: int) -> None:
    commands = {
        "train": f"train cnn-minimal --data photos --image-size {SIDE} {SIDE} --epochs 1 "
        "--set filters=4 --translate 4 --protocol mouton --out run",
        # Under another name, so that all its images are measured and not a held-out tenth.
        "evaluate": "evaluate run --data same-photos --translate 1 --protocol mouton --out report",
        "audit": "audit run --data same-photos --limit {quarter} --out audit",
    }
    peaks: dict[str, list[float]] = {name: [] for name in commands}
    lines = []
    for images in (count, GROWTH * count):
        with tempfile.TemporaryDirectory() as scratch:
            write_photos(Path(scratch, "photos"), images)
            shutil.copytree(
                Path(scratch, "photos"), Path(scratch, "same-photos"), copy_function=os.link
            )
            for name, command in commands.items():
                peak, seconds = peak_mebibytes(command.format(quarter=images // 4), Path(scratch))
                peaks[name].append(peak)
                lines.append(f"{name:9}{images:8,} images{peak:8,.0f} MiB{seconds:6.0f} s")
    print(*lines, sep="\n")
    for name, (small, large) in peaks.items():
        print(f"{name}: {large / small:.2f} times the memory")


def large_audit(photos: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "photos").symlink_to(photos.resolve())
        command = "audit hf://timm/resnet18.a1_in1k --data photos --image-size 1024 1024"
        peak, seconds = peak_mebibytes(f"{command} --limit 6 --out report", Path(scratch))
    print(f"audit of resnet18 at 1,024 px: {peak:,.0f} MiB in {seconds:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?", type=int, default=2000)
    parser.add_argument("--photos", type=Path)
    arguments = parser.parse_args()
    if arguments.photos:
        large_audit(arguments.photos)
    main(arguments.images)
