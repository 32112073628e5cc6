"""Gives a rebuilt model the weights of its file. Each must find its place, and fit it."""

from collections import Counter
from collections.abc import Iterator, Sequence

import h5py
import keras
import numpy as np

from tfinv.graph.copying import refresh_statistics
from tfinv.loading.keras2.wiring import GraphPart


def load_h5_weights(model: GraphPart, file: h5py.File) -> None:
    """An `.h5` file has one list for each outermost layer: what trains, and then the rest."""
    datasets = _datasets(file)
    for part in model.inner:
        trained, fixed = _variables(part)
        group = file["model_weights"].get(part.name)
        names = [] if group is None else _weight_names(group)
        stored = [datasets[f"model_weights/{part.name}/{name}"] for name in names]
        _assign(part.name, [*trained, *fixed], stored)
    refresh_statistics(model.layer)


def load_archive_weights(model: GraphPart, file: h5py.File) -> None:
    """A `.keras` file has a folder for each layer, named by its class and a count."""
    datasets = {_plain(name): dataset for name, dataset in _datasets(file).items()}
    for folder, layer, variables in _folders(model, ""):
        names = (f"{folder}vars/{index}" for index in range(len(variables) + 1))
        _assign(layer.name, variables, [datasets[name] for name in names if name in datasets])
    refresh_statistics(model.layer)


def _variables(part: GraphPart) -> tuple[list[keras.Variable], list[keras.Variable]]:
    """Recounts those that train and those that do not, in the order that the file has."""
    if part.layer is None:
        return [], []
    if not part.inner:
        return part.layer.trainable_weights, part.layer.non_trainable_weights
    within = [_variables(inner) for inner in part.inner]
    trained, fixed = ([each for pair in within for each in pair[side]] for side in (0, 1))
    return (
        (trained, fixed) if part.entry["config"].get("trainable", True) else ([], trained + fixed)
    )


_Folder = tuple[str, keras.Layer, list[keras.Variable]]


def _folders(model: GraphPart, above: str) -> Iterator[_Folder]:
    counts: Counter[str] = Counter()
    for part in model.inner:
        kind = part.entry["class_name"]
        folder = f"{above}layers/{_plain(kind)}{counts[kind] or ''}/"
        counts[kind] += 1
        if part.inner:
            yield from _folders(part, folder)
        elif part.layer is not None and part.layer.weights:
            yield from _layer_folders(part.layer, folder)


def _layer_folders(layer: keras.Layer, folder: str) -> Iterator[_Folder]:
    """A layer within a layer is stored under the name of its attribute."""
    own = layer.weights
    for attribute, inner in vars(layer).items():
        if isinstance(inner, keras.Layer) and inner.weights:
            yield from _layer_folders(inner, f"{folder}{_plain(attribute)}/")
            own = [each for each in own if not any(each is other for other in inner.weights)]
    yield folder, layer, own


def _plain(name: str) -> str:
    """Makes DepthwiseConv2D and depthwise_conv2d one, and the paths of all releases and systems."""
    name = name.replace("_layer_checkpoint_dependencies", "layers").replace("\\", "/")
    return name.replace("_", "").lower()


def _weight_names(group: h5py.Group) -> list[str]:
    """A long list is stored in pieces, as weight_names0, weight_names1 and so on."""
    keys = sorted((key for key in group.attrs if key.startswith("weight_names")), key=_by_number)
    names = [name for key in keys for name in group.attrs[key]]
    names = [name.decode() if isinstance(name, bytes) else name for name in names]
    return [name for name in names if "StateVar" not in name]  # that of a random generator


def _by_number(key: str) -> tuple[int, str]:
    return len(key), key


def _datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Leaves out links and data that lie in other files, which HDF5 would otherwise read."""
    found = {}

    def keep(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual):
            found[name] = item

    file.visititems(keep)
    return found


def _assign(name: str, variables: Sequence[keras.Variable], stored: Sequence[h5py.Dataset]) -> None:
    if [tuple(each.shape) for each in variables] != [each.shape for each in stored]:
        raise ValueError(f"the stored weights of {name} do not fit that layer")
    for variable, dataset in zip(variables, stored, strict=True):
        variable.assign(np.asarray(dataset).astype(variable.dtype))
