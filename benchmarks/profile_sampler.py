"""Where the sampler's time goes, by TensorFlow operation."""

from collections import Counter

import tensorflow as tf
from kernels import sampler_step

from tfinv.layers import affine_grid, bilinear_sample

ROUNDS = 10

if __name__ == "__main__":
    _, images, theta = sampler_step()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = [tf.compat.v1.placeholder(tf.float32, array.shape) for array in (images, theta)]
        output = bilinear_sample(fed[0], affine_grid(fed[1], (52, 52)))
        wanted = [output, tf.gradients(tf.reduce_sum(tf.square(output)), fed[1])]
        options, spent = tf.compat.v1.RunOptions(trace_level="FULL_TRACE"), Counter()
        for _ in range(ROUNDS):
            trace = tf.compat.v1.RunMetadata()
            session.run(wanted, dict(zip(fed, (images, theta), strict=True)), options, trace)
            for node in trace.step_stats.dev_stats[0].node_stats:
                operation = node.timeline_label.partition(" = ")[2].partition("(")[0]
                spent[operation] += node.all_end_rel_micros
    for operation, micros in spent.most_common(10):
        print(f"{operation:20}{micros / spent.total():5.0%}")
