"""Where the time goes, by TensorFlow operation.

python benchmarks/profile_operations.py            # the sampler
python benchmarks/profile_operations.py MODEL      # frozen scoring, and a training step
"""

import sys
from collections import Counter

import numpy as np

from tfinv.backend import prefer_onednn

ROUNDS = 3


def profile(title, function, *arrays):
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    traced = tf.function(function, autograph=False).get_concrete_function(*arrays)
    traced, spent = convert_variables_to_constants_v2(traced), Counter()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(traced.graph.as_graph_def(), name="")
        fed = {tensor.name: array for tensor, array in zip(traced.inputs, arrays, strict=True)}
        options = tf.compat.v1.RunOptions(trace_level="FULL_TRACE")
        for is_warm in [False, *[True] * ROUNDS]:
            trace = tf.compat.v1.RunMetadata()
            session.run([tensor.name for tensor in traced.outputs], fed, options, trace)
            for node in trace.step_stats.dev_stats[0].node_stats:
                operation = node.timeline_label.partition(" = ")[2].partition("(")[0]
                spent[operation] += node.all_end_rel_micros * is_warm
    shares = (f"{name} {micros / spent.total():.0%}" for name, micros in spent.most_common(10))
    print(f"{title}: {', '.join(shares)}", flush=True)


def of_the_sampler():
    import tensorflow as tf
    from layer_speed import sample, sampler_step

    def step(theta, images):
        output = sample(theta, images)
        return output, tf.gradients(tf.reduce_sum(tf.square(output)), theta)

    _, images, theta = sampler_step()
    profile("The sampler", step, theta, images)


def of_a_model(name):
    import keras
    import tensorflow as tf

    import tfinv
    from tfinv.graph.winograd import tiled_convolutions

    classifier = tfinv.load(name)
    model = classifier.model

    def gradients(images, *weights):
        given = list(zip(model.weights, weights, strict=True))
        with keras.StatelessScope(given), tiled_convolutions(model):
            loss = tf.reduce_sum(tf.square(model(images, training=True)))
        return [each for each in tf.gradients(loss, weights) if each is not None]

    images = np.random.default_rng(0).random(
        (8, *classifier.preprocessing.canvas_shape), np.float32
    )
    profile("Scoring, untiled", lambda images: model(images, training=False), images)
    profile("Training", gradients, images, *model.get_weights())


if __name__ == "__main__":
    prefer_onednn()
    of_a_model(sys.argv[1]) if sys.argv[1:] else of_the_sampler()
