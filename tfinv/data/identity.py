"""How images and data sets are known again, wherever they lie.

An image's *id* is a hash of its pixels or, for a file, of its path in the data. A *fingerprint* is
one hash of some images with their labels. A run stores *sample hashes*, by which it knows its
data and what it held out of it:

| Sample hash | Holds |
|---|---|
| `NAME-SIZE-CONTENT` | Of a training file: hashes of its path and of its bytes, and its size |
| `image:ID` | The id of a training image in an array |
| `training:HASH` | One hash of the ids of the whole training split |
| `held-out:IDS` | The ids of images that were held out of data with no test split |

Sample hashes without the last two are *partial*. They are those of files, or for an array the
fingerprint of a sample.
"""

import base64
import contextlib
import functools
import hashlib
import math
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data.images.spool import Images
from tfinv.data.splits import Mask, Positions, sample_positions
from tfinv.data.text import plain_text
from tfinv.errors import InputError

SampleHashes: TypeAlias = tuple[str, ...]
Ids: TypeAlias = NDArray[np.uint64]

SAMPLE_SIZE = 24
_MOST_HELD_OUT = 2_000
_VALUES_A_BATCH = 2**20
_END_BYTES = 4096


def pixel_ids(images: Images, rows: Positions) -> Ids:
    """Equal pixels give equal ids, in bytes or floats."""
    step = max(_VALUES_A_BATCH // math.prod(images.shape[1:]), 1)
    ids = bytearray()
    for start in range(0, len(rows), step):
        batch = images[rows[start : start + step]]
        levels = batch * np.uint16(257) if batch.dtype == np.uint8 else _sixteen_bits(batch)
        for image in np.ascontiguousarray(levels, "<u2"):
            ids += hashlib.sha256(image.data).digest()[:8]
    return np.frombuffer(ids, "<u8")


def file_ids(names: Iterable[str]) -> Ids:
    ids = (hashlib.sha256(plain_text(name).encode()).digest()[:8] for name in names)
    return np.frombuffer(b"".join(ids), "<u8")


def pixel_fingerprint(images: Images, labels: NDArray[np.int64]) -> str:
    digest = hashlib.sha256(repr(images.shape).encode())
    step = max(_VALUES_A_BATCH // math.prod(images.shape[1:]), 1)
    for start in range(0, len(images), step):
        digest.update(np.ascontiguousarray(images[start : start + step]).data)
    digest.update(labels.astype("<i8").tobytes())
    return digest.hexdigest()[:16]


def file_fingerprint(paths: Iterable[Path], labels: NDArray[np.int64]) -> str:
    digest = hashlib.sha256(labels.astype("<i8").tobytes())
    for path in paths:
        digest.update(_hash_of_bytes(path))
    return digest.hexdigest()[:16]


def hashes_of_pixels(training: Ids) -> SampleHashes:
    return tuple(_packed("image", one) for one in np.unique(training)[:SAMPLE_SIZE, None])


def hashes_of_files(root: Path, names: Sequence[str]) -> SampleHashes:
    hashes = []
    for index in sample_positions(len(names), SAMPLE_SIZE):
        with contextlib.suppress(OSError, ValueError):  # a missing file has none
            hashes.append(f"{_name_hash(names[index])}-{_content_hash(root / names[index])}")
    return tuple(hashes)


def hashes_of_split(training: Ids, held_out: Ids) -> SampleHashes:
    return _training_hash(training), _packed("held-out", np.unique(held_out)[:_MOST_HELD_OUT])


def are_partial(hashes: SampleHashes) -> bool:
    return not any(each.startswith("training:") for each in hashes)


def held_out_by(hashes: SampleHashes, ids: Ids, usual: Sequence[Mask]) -> Mask:
    """Returns the images that a run held out: a usual choice, unless its hashes name others.

    Partial hashes cannot tell, and get the first.
    """
    for is_held_out in usual:
        if are_partial(hashes) or _training_hash(ids[~is_held_out]) in hashes:
            return is_held_out
    return np.isin(ids, _unpacked("held-out", hashes))


def are_sampled_pixels(hashes: SampleHashes, ids: Ids) -> Mask:
    """Tells which of these images a run sampled from its training split."""
    return np.isin(ids, _unpacked("image", hashes))


def knows_pixels(hashes: SampleHashes, ids: Ids) -> bool:
    """Tells whether these are images that a run knew. Two sets may share one, such as a blank."""
    known = np.concatenate([_unpacked("image", hashes), _unpacked("held-out", hashes)])
    return int(np.isin(known, ids).sum()) > 1


def knows_files(hashes: SampleHashes, root: Path, names: Sequence[str], in_place: bool) -> bool:
    """Tells whether a fair part of the sampled files is here, under the same names.

    `in_place` says that this is where they were, so names will do: files get edited.
    """
    sampled = _of_files(hashes)
    here = sampled_names(hashes, names)
    same = here if in_place else set(hashes_of_files(root, here)) & set(sampled)
    return 4 * len(same) >= len(sampled) > 0


def sampled_names(hashes: SampleHashes, names: Sequence[str]) -> list[str]:
    """Returns those that a sampled file had."""
    known = {each.split("-")[0] for each in _of_files(hashes)}
    return [name for name in names if _name_hash(name) in known]


def are_sampled_from(hashes: SampleHashes, names: Sequence[str]) -> bool:
    """Tells whether training on files of just these names gives this sample."""
    sampled = [_name_hash(names[index]) for index in sample_positions(len(names), SAMPLE_SIZE)]
    return sampled == [each.split("-")[0] for each in _of_files(hashes)]


def sampled_files(hashes: SampleHashes, root: Path, names: Sequence[str]) -> list[str]:
    """Returns those that have the content of a sampled file, under any name."""
    contents = {each.partition("-")[2] for each in _of_files(hashes)}
    sizes = {content.split("-")[0] for content in contents}
    found = []
    for file in _described(root, names):
        with contextlib.suppress(OSError):
            if str(file.size) in sizes and _content_hash(root / file.name) in contents:
                found.append(file.name)
    return found


def copied_files(root: Path, names: Sequence[str], originals: Sequence[str]) -> Mapping[str, str]:
    """Maps each of `names` that has the bytes of one of `originals` to that one."""
    return _copied_files(os.fspath(root), _described(root, names), _described(root, originals))


class _File(NamedTuple):
    name: str
    size: int
    modified: int


def _described(root: Path, names: Sequence[str]) -> tuple[_File, ...]:
    """Passes over missing and empty files, which decoding will name."""
    files, folder = [], os.fspath(root)
    for name in names:
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(os.path.join(folder, name))  # noqa: PTH116, PTH118  (a Path is slower)
            if status.st_size:
                files.append(_File(name, status.st_size, status.st_mtime_ns))
    return tuple(files)


@functools.lru_cache(maxsize=2)  # a repair reads each split several times
def _copied_files(
    root: str, files: tuple[_File, ...], originals: tuple[_File, ...]
) -> Mapping[str, str]:
    """Tells files apart by size, then by their last bytes, so that few are read whole."""
    keys: list[Callable[[_File], Hashable]] = [
        lambda file: file.size,
        lambda file: _last_bytes(os.path.join(root, file.name), file.size),  # noqa: PTH118
        lambda file: _hash_of_bytes(Path(root, file.name)),
    ]
    groups: list[tuple[Sequence[_File], Sequence[_File]]] = [(files, originals)]
    for key in keys:
        sorted_out = ((_by_key(own, key), _by_key(others, key)) for own, others in groups)
        groups = [(own[k], others[k]) for own, others in sorted_out for k in own if k in others]
    return {file.name: others[0].name for own, others in groups for file in own}


def _by_key(
    files: Sequence[_File], key: Callable[[_File], Hashable]
) -> dict[Hashable, list[_File]]:
    groups = defaultdict(list)
    for file in files:
        with contextlib.suppress(OSError):
            found = key(file)
            groups[found].append(file)
    return groups


def _last_bytes(path: str, size: int) -> int:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        file.seek(max(size - _END_BYTES, 0))
        return hash(file.read(_END_BYTES))


def _sixteen_bits(pixels: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.rint(pixels.clip(0, 1) * 65535))


def _of_files(hashes: Collection[str]) -> list[str]:
    return [each for each in hashes if ":" not in each]


def _packed(kind: str, ids: Ids) -> str:
    return f"{kind}:{base64.b64encode(ids.astype('<u8').tobytes()).decode()}"


def _unpacked(kind: str, hashes: Collection[str]) -> Ids:
    texts = [each.partition(":")[2] for each in hashes if each.startswith(f"{kind}:")]
    try:
        return np.frombuffer(b"".join(map(base64.b64decode, texts)), "<u8")
    except ValueError as error:
        raise InputError(
            "The sample hashes in the model's card are damaged. Copy it again."
        ) from error


def _training_hash(training: Ids) -> str:
    digest = hashlib.sha256(np.unique(training).astype("<u8").tobytes())
    return f"training:{digest.hexdigest()[:16]}"


def _name_hash(name: str) -> str:
    return f"{zlib.crc32(plain_text(name).encode()):08x}"


def _content_hash(path: Path) -> str:
    return f"{path.stat().st_size}-{_hash_of_bytes(path).hex()[:12]}"


def _hash_of_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
