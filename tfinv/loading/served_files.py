"""What an export answers when it is sent the files themselves, as a server's clients send them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tfinv.loading.adapters.saved_model import SavedModelAdapter
from tfinv.loading.model import Model

UNDECODABLE = -1


def served_predictions(model: Model, paths: Sequence[Path]) -> NDArray[np.int64] | None:
    """Returns the class that `serve_bytes` gives each file, or -1 if it cannot decode the file.

    None means that the model is no SavedModel with that signature of tfinv's.
    """
    adapter = model.adapter
    if not isinstance(adapter, SavedModelAdapter) or not adapter.takes_files:
        return None
    classes = np.full(len(paths), UNDECODABLE, np.int64)
    # One at a time: the graph holds a whole photo as floats, and one bad file fails its batch.
    for index, path in enumerate(paths):
        if (answer := adapter.run_file(path.read_bytes())) is not None:
            classes[index] = answer["class_id"][0]
            model.tally.passes += 1
    return classes
