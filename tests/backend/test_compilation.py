from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from agent.backend.compilation import compiled, floats


class Pair(NamedTuple):
    used: object
    unused: object


@pytest.mark.parametrize("fuse", [False, True])
def test_nests_keep_their_layout_and_variables_stay_live(fuse):
    offset = tf.Variable(0.0)

    def function(named, pair):
        return {"z": named["b"] - named["a"], "y": [pair.used + offset]}

    call = compiled(function, {"b": floats(), "a": floats()}, Pair(floats(None), None), fuse=fuse)
    offset.assign(10)
    result = call({"a": np.float32(1), "b": tf.constant(3.0)}, Pair(np.ones(2, "f4"), None))
    assert tf.nest.map_structure(lambda each: each.numpy().tolist(), result) == {
        "z": 2,
        "y": [[11, 11]],
    }


def test_a_function_may_have_no_arguments_and_no_result():
    counter = tf.Variable(0)

    def count():
        counter.assign_add(1)

    assert compiled(count)() is None
    assert counter.numpy() == 1
