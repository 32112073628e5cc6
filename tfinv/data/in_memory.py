# SHIM
from tfinv.data.readers.memory import TfDataset as TfDataset
