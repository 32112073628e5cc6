"""Finds a set of tensorflow-datasets by its name, and downloads it."""

import contextlib
import difflib
import sys
import threading
import urllib.error
from pathlib import Path
from typing import Any

import requests
import tensorflow_datasets as tfds

from tfinv.data.readers.files.walking import missed_files
from tfinv.data.readers.other_formats import advice_on
from tfinv.errors import InputError, first_line
from tfinv.progress import Progress
from tfinv.spelling import spell

_SECONDS_TO_REACH_HOST = 5
_NETWORK_ERRORS = (
    requests.RequestException,
    urllib.error.URLError,
    ConnectionError,
    TimeoutError,
    tfds.download.DownloadError,
)


def find_builder(name: str, data_dir: str | None) -> Any:
    try:
        return tfds.builder(name, data_dir=data_dir, try_gcs=False)
    except tfds.core.registered.DatasetNotFoundError as error:
        if advice := advice_on(Path(name)):
            raise InputError(advice) from error
        if Path(name).is_dir():
            held = "".join(f", but {missed}" for missed in missed_files(Path(name)))
            raise InputError(
                f"The folder {name} holds no images that tfinv can read{held}. Check the path, or "
                "convert them to PNG or JPEG."
            ) from error
        known = [*tfds.list_builders(with_community_datasets=False), "digits"]
        nearest = difflib.get_close_matches(name.lower(), known, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise InputError(
            f"{name!r} is no file, folder or tensorflow-datasets name.{hint} Check the path or "
            "the name."
        ) from error
    except ImportError as error:
        raise _cannot_prepare(name, error) from error
    except Exception as error:  # each builder raises its own kind for a bad config or version
        raise InputError(
            f"tensorflow-datasets cannot open {name!r} ({first_line(error)}). Check the name, and "
            "the copy under TFDS_DATA_DIR if there is one."
        ) from error


def download(builder: Any, name: str, progress: Progress) -> None:
    try:
        # TFDS retries for minutes and sets no time-out, so find out first whether it is worth it.
        urls = [url for url in builder.url_infos or () if url.startswith("http")]
        if urls and not builder.MANUAL_DOWNLOAD_INSTRUCTIONS:
            _reach(urls[0])
        progress.say(f"Downloading {name} to {builder.data_dir}")
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare()
    except _NETWORK_ERRORS as error:
        raise InputError(
            f"{name} is not in {builder.data_dir_root}, and downloading it failed "
            f"({first_line(error)}). Check the connection and proxy, or set TFDS_DATA_DIR to a "
            f"folder with a prepared copy, or pass {spell('data')} an IDX folder, an .npz file, "
            "or `digits` (synthetic, no download)."
        ) from error
    except Exception as error:  # a missing package, a manual download, a checksum, a full disk
        raise _cannot_prepare(name, error) from error


def _cannot_prepare(name: str, error: Exception) -> InputError:
    """Quotes the library whole, since its later lines hold the instructions."""
    reason = str(error).strip() or type(error).__name__
    return InputError(f"tensorflow-datasets cannot prepare {name}. It says: {reason}")


def _reach(url: str) -> None:
    """Raises unless the host answers in time. A thread, because a name look-up has no time-out.

    It asks through requests, as the download will, so both use the same proxy and certificates.
    """
    outcome: list[OSError | None] = []

    def ask() -> None:
        try:
            answer = requests.head(url, timeout=_SECONDS_TO_REACH_HOST)
            if answer.status_code in (502, 503, 504):  # some hosts refuse HEAD and still serve GET
                answer.raise_for_status()
            outcome.append(None)
        except OSError as error:
            outcome.append(error)

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_SECONDS_TO_REACH_HOST)
    failure = outcome[0] if outcome else TimeoutError(f"no answer from {url}")
    if failure:
        raise failure
