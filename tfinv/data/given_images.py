"""The images that `tfinv predict` is pointed at: files, folders, tables and arrays."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.data.images.decoding import decode_all, with_pixel_range
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.spool import Images
from tfinv.data.readers.files.csv_file import CsvReader
from tfinv.data.readers.files.walking import image_names, missed_files
from tfinv.data.readers.npz import NpzReader
from tfinv.data.readers.other_formats import advice_on
from tfinv.data.readers.tabular.parquet import ParquetReader
from tfinv.data.readers.tabular.pixels import PixelTableReader
from tfinv.data.table_options import TableOptions
from tfinv.errors import InputError, warn
from tfinv.progress import Progress
from tfinv.spelling import escaped


def expand(paths: Sequence[Path], table: TableOptions) -> list[Path]:
    """Replaces each folder and table of image files by those files."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give image files, folders or a CSV of paths.")
        if _holds_pixels(path):
            files.append(path)
        elif path.is_dir():
            files += [path / name for name in image_names(path, path)]
            if missed := missed_files(path):
                warn(f"Left out of {path}: {'; '.join(missed)}.")
        elif CsvReader.reads(path):
            index = CsvReader(str(path), table=table).index
            files += [index.root / name for name in index.names]
        elif advice := advice_on(path, is_data=False):
            raise InputError(advice)
        else:
            files.append(path)
    if not files:
        raise InputError(f"There are no images in {', '.join(map(str, paths))}. Check the path.")
    return files


def read_all(
    files: Sequence[Path],
    form: ImageForm,
    skip_bad_files: bool,
    progress: Progress,
    table: TableOptions | None = None,
) -> Iterator[tuple[list[str], Images]]:
    """Yields names and images: of all image files together, then of each set's test split."""
    sets = [path for path in files if _holds_pixels(path)]
    if pictures := [path for path in files if path not in sets]:
        scaled = with_pixel_range(form, pictures, (), progress)
        images, kept = decode_all(pictures, scaled, skip_bad_files, progress)
        if kept:
            yield [escaped(pictures[index]) for index in kept], images
    everything = Selection(form=form, whole=True, ignore_labels=True, keep_copies=True)
    for path in sets:
        source = Dataset.parse(path, skip_bad_files)
        if table and source.reader.has_columns:
            source = source.with_table(table)
        data = source.read("test", everything, progress)
        names = range(len(data)) if data.files is None else data.files
        yield [f"{escaped(path)}[{name}]" for name in names], data.images


def _holds_pixels(path: Path) -> bool:
    return any(reader.reads(path) for reader in (NpzReader, ParquetReader, PixelTableReader))
