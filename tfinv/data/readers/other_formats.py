"""What to do about data in a format that tfinv does not read."""

import re
from pathlib import Path

from tfinv.data.readers.files.walking import file_names
from tfinv.spelling import spell

_AS_NPZ = "save the arrays with `numpy.savez(path, images=images, labels=labels)`"
_FORMATS = {
    r".*\.(zip|tar|tgz|tar\.(gz|bz2|xz|zst)|7z|rar)": "is an archive. Unpack it, and give the "
    "folder",
    r".*\.(gz|bz2|xz|zst)": "is compressed. Unpack it, and give what it holds",
    r".*\.(csv|tsv|jsonl)": "is a table. Give that file itself",
    r".*\.npz": "holds arrays. Give that file itself",
    r".*\.npy": f"is a single array. Load images and labels, {_AS_NPZ}, and give that file",
    r".*\.mat": f"is a MATLAB file. Load it with `scipy.io.loadmat`, put the images' axis first, "
    f"{_AS_NPZ}, and give that file",
    r".*\.(h5|hdf5)": f"is an HDF5 file. Load it with h5py, {_AS_NPZ}, and give that file",
    r".*\.(pkl|pickle|p|pt)|(data|test)_batch(_\d)?": "is a pickle, which could run code. If you "
    f"trust it, load it yourself, {_AS_NPZ}, and give that file",
    r".*\.tfrec(ords?)?(-.*)?": "is a TFRecord file, which does not say how it is decoded. Parse "
    "it into a `tf.data.Dataset` in Python, and give that",
    r".*\.(xlsx?|ods)": "is a spreadsheet. Save it as CSV, and give that file",
}


def advice_on(path: Path, is_data: bool = True) -> str | None:
    """Says what a file is, or one in a folder, and how to make data of it, or IMAGE arguments."""
    files = [path]
    if path.is_dir():
        files = [path / name for name in file_names(path, path, bool, depth=1)]
    for pattern, words in _FORMATS.items():
        for file in files:
            if re.fullmatch(pattern, file.name.lower()) and file.is_file():
                return f"{file} {words}" + (f" as {spell('data')}." if is_data else ".")
    return None
