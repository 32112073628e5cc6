"""Loads a SavedModel of any age, for measuring and for serving."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.saved_model import load_v1_in_v2

from tfinv.backend import Tensor

_SERVING_TAGS = ["serve"]
_INIT_SIGNATURE = "__saved_model_init_op"


def load_saved_model(path: Path, tags: Sequence[str] | None = None) -> Any:
    """Like `tf.saved_model.load`, for callers that need only the `signatures`.

    That function cannot restore the optimiser that Keras 2 stores with a trained model, and leaves
    the inputs of TensorFlow 1's signatures unnamed. A session runs both, as in TensorFlow Serving.
    """
    graphs = SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs
    if tags is None:
        tags = graphs[0].meta_info_def.tags if len(graphs) == 1 else _SERVING_TAGS
    tagged = [graph for graph in graphs if set(graph.meta_info_def.tags) == set(tags)]
    if not any(map(_needs_session, tagged)):
        return tf.saved_model.load(str(path), tags=list(tags))
    session = tf.compat.v1.Session(graph=tf.Graph())
    definitions = tf.compat.v1.saved_model.load(session, list(tags), str(path)).signature_def
    signatures = {
        name: _SessionSignature(session, definition)
        for name, definition in definitions.items()
        if name != _INIT_SIGNATURE and _is_dense(definition)
    }
    return SimpleNamespace(signatures=signatures)


def load_to_trace(path: Path) -> Any:
    """Returns signatures that a new graph can call, and that can be saved with it.

    Keras 2's optimiser is left behind, by reading the file as TensorFlow 1 would.
    """
    stored = SavedModel.FromString((path / "saved_model.pb").read_bytes())
    tags = None if len(stored.meta_graphs) == 1 else _SERVING_TAGS
    if any(map(_needs_session, stored.meta_graphs)):
        return load_v1_in_v2.load(str(path), tags)  # no public call does that
    return tf.saved_model.load(str(path), tags)


def _needs_session(graph: Any) -> bool:
    objects = graph.object_graph_def.nodes
    return not objects or any(node.slot_variables for node in objects)


def _is_dense(definition: Any) -> bool:
    """A sparse or ragged tensor has no one name in the graph."""
    return all(info.name for info in (*definition.inputs.values(), *definition.outputs.values()))


class _SessionSignature:
    """Is called and described like a signature that `tf.saved_model.load` returns."""

    def __init__(self, session: tf.compat.v1.Session, definition: Any) -> None:
        self._session = session
        self._feeds = {key: info.name for key, info in definition.inputs.items()}
        self._fetches = {key: info.name for key, info in definition.outputs.items()}
        self.structured_input_signature = ((), _specs(definition.inputs))
        self.structured_outputs = _specs(definition.outputs)

    def __call__(self, /, **inputs: Tensor) -> dict[str, Tensor]:
        feeds = {self._feeds[key]: tensor.numpy() for key, tensor in inputs.items()}
        tensor_named = self._session.graph.get_tensor_by_name
        if all(tensor_named(name).shape.is_compatible_with(feeds[name].shape) for name in feeds):
            outputs = self._session.run(self._fetches, feeds)
        else:
            values = self._unchecked(*(feeds[name] for name in self._feeds.values()))
            outputs = dict(zip(self._fetches, values, strict=True))
        return {
            key: tf.constant(outputs[key], spec.dtype)
            for key, spec in self.structured_outputs.items()
        }

    @functools.cached_property
    def _unchecked(self) -> Any:
        """Leaves shapes to the graph, as TensorFlow Serving does. No public call does that."""
        options = CallableOptions(feed=self._feeds.values(), fetch=self._fetches.values())
        return self._session._make_callable_from_options(options)


def _specs(tensors: Mapping[str, Any]) -> dict[str, tf.TensorSpec]:
    return {
        key: tf.TensorSpec(tf.TensorShape(info.tensor_shape), tf.as_dtype(info.dtype).base_dtype)
        for key, info in sorted(tensors.items())
    }
