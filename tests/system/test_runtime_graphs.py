import weakref

import tensorflow as tf

from hierattn.models.ops import take
from hierattn.system.runtime import releasing_graphs


def test_a_graph_with_a_custom_gradient_does_not_keep_its_weights_for_good():
    def trace():
        table = tf.Variable([[1.0], [2.0]])
        return weakref.ref(
            tf.function(lambda: take(table, tf.constant([1])), autograph=False).get_concrete_function().graph
        )

    with releasing_graphs():
        graph = trace()
    assert graph() is None
