"""The table of readers."""

from tfinv.data.readers.annotated.coco import CocoReader
from tfinv.data.readers.annotated.yolo import YoloReader
from tfinv.data.readers.digits import DigitsReader
from tfinv.data.readers.files.csv_file import CsvReader
from tfinv.data.readers.files.folder import FolderReader
from tfinv.data.readers.idx import IdxReader
from tfinv.data.readers.memory import MemoryReader
from tfinv.data.readers.npz import NpzReader
from tfinv.data.readers.reader import Reader
from tfinv.data.readers.tabular.parquet import ParquetReader
from tfinv.data.readers.tabular.pixels import PixelTableReader
from tfinv.data.readers.tfds import TfdsReader

READERS: dict[str, type[Reader]] = {
    reader.kind: reader
    for reader in (
        MemoryReader,
        IdxReader,
        ParquetReader,
        FolderReader,
        DigitsReader,
        NpzReader,
        PixelTableReader,
        CocoReader,
        CsvReader,
        YoloReader,
        TfdsReader,
    )
}
"""By kind. The first that finds data of its kind reads it."""
