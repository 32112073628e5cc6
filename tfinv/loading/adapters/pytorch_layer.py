"""A PyTorch module as a layer that Keras trains on TensorFlow, so that one fit loop serves both."""

import copy
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import torch

from tfinv.backend import Tensor
from tfinv.loading.adapters.pytorch import in_eval_mode, trained_weights


class Differentiated:
    """A copy of a module, which gives its scores for given weights, and then their gradients.

    It stays in evaluation mode, so that batch norm keeps its statistics.

    Args:
        pick: From what the module returns to its scores.
    """

    def __init__(self, module: Any, pick: Callable[[Any], Any], precision: str) -> None:
        self.module = in_eval_mode(copy.deepcopy(module)).float()
        self.trained = trained_weights(self.module)
        self.module.requires_grad_(False)
        for weight in self.trained:
            weight.requires_grad_(True)
        self._pick = pick
        self._is_mixed = precision == "mixed_bfloat16"

    def scores(self, batch: np.ndarray, *values: np.ndarray) -> np.ndarray:
        device = self.trained[0].device
        with torch.no_grad():
            for weight, value in zip(self.trained, values, strict=False):
                weight.copy_(torch.tensor(value))
        with torch.enable_grad(), torch.autocast(device.type, torch.bfloat16, self._is_mixed):
            answer = self.module(torch.tensor(batch, device=device))
            self._scores = self._pick(answer).float().reshape(len(batch), -1)
        return np.asarray(self._scores.detach().cpu())

    def gradients(self, upstream: np.ndarray) -> list[np.ndarray]:
        """Those of the last scores."""
        slopes = torch.tensor(upstream, device=self._scores.device)
        found = torch.autograd.grad(self._scores, self.trained, slopes, materialize_grads=True)
        return [each.cpu().numpy() for each in found]


class ModuleLayer(keras.layers.Layer):
    """Its weights mirror the module's `trained_weights`. It returns `width` numbers an image."""

    def __init__(self, module: Differentiated, width: int) -> None:
        super().__init__(dtype="float32")
        self.supports_jit = False
        self._module = module
        self._width = width
        self.mirrors = [
            self.add_weight(tuple(weight.shape), "zeros", name=f"weight_{number}")
            for number, weight in enumerate(module.trained)
        ]
        self.set_weights([weight.detach().cpu().numpy() for weight in module.trained])

    def call(self, batch: Tensor) -> Tensor:
        def scores(*weights: Tensor) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
            def gradients(upstream: Tensor) -> list[Tensor]:
                types = [tf.float32] * len(weights)
                found = tf.numpy_function(self._module.gradients, [upstream], types)
                pairs = zip(tf.nest.flatten(found), weights, strict=True)
                return [tf.reshape(gradient, weight.shape) for gradient, weight in pairs]

            found = tf.numpy_function(self._module.scores, [batch, *weights], tf.float32)
            return tf.reshape(found, (-1, self._width)), gradients

        return tf.custom_gradient(scores)(*map(tf.convert_to_tensor, self.mirrors))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, int]:
        return input_shape[0], self._width
