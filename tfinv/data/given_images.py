"""The images that `tfinv predict` is pointed at: files, folders, CSV lists and arrays."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tfinv.data.images.decoding import decode_all, with_pixel_range
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.spool import Images
from tfinv.data.readers.files.csv_file import CsvReader
from tfinv.data.readers.files.walking import image_names, missed_files
from tfinv.data.readers.npz import NpzReader
from tfinv.data.readers.tabular.parquet import ParquetReader
from tfinv.data.readers.tabular.pixels import PixelTableReader
from tfinv.data.table_options import TableOptions
from tfinv.errors import InputError, warn
from tfinv.progress import Progress
from tfinv.spelling import escaped, spell


def expand(paths: Sequence[Path], table: TableOptions) -> list[Path]:
    """Replaces each folder and table by its image files."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give image files, folders or a CSV of paths.")
        if ParquetReader.reads(path) or PixelTableReader.reads(path):
            raise InputError(
                f"predict does not read the images inside {path}. Audit the model on it with "
                f"{spell('out')}, and images.csv there has the predictions on its sample."
            )
        if path.is_dir():
            files += [path / name for name in image_names(path, path)]
            if missed := missed_files(path):
                warn(f"Left out of {path}: {'; '.join(missed)}.")
        elif CsvReader.reads(path):
            index = CsvReader(str(path), table=table).index
            files += [index.root / name for name in index.names]
        else:
            files.append(path)
    if not files:
        raise InputError(f"There are no images in {', '.join(map(str, paths))}. Check the path.")
    return files


def read_all(
    files: Sequence[Path], form: ImageForm, skip_bad_files: bool, progress: Progress
) -> Iterator[tuple[list[str], Images]]:
    """Yields names and images: of all image files together, then of each `.npz`."""
    archives = [path for path in files if path.suffix.lower() == ".npz"]
    if pictures := [path for path in files if path not in archives]:
        scaled = with_pixel_range(form, pictures, (), progress)
        images, kept = decode_all(pictures, scaled, skip_bad_files, progress)
        if kept:
            yield [escaped(pictures[index]) for index in kept], images
    for path in archives:
        reader = NpzReader(str(path))
        data = reader.load(reader.splits.get("test", "train" if reader.splits else "test"))
        yield [f"{escaped(path)}[{index}]" for index in range(len(data))], data.images
