import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dqn import MLP, Adam


def test_forward_matches_a_manual_calculation():
    network = MLP([1, 2, 1], np.array([1.0, -1, 0.5, 0.5, 2, 3, -1]))  # w1, b1, w2, b2
    assert network(np.array([[2.0], [-2.0], [0.0]])).tolist() == [[4], [6.5], [1.5]]


def test_initial_weights_have_variance_one_over_fan_in():
    (w1, b1), (w2, b2) = MLP.initialise([400, 100, 50], np.random.default_rng(0)).get_layers()
    assert_allclose([w1.var(), w2.var()], [1 / 400, 1 / 100], rtol=0.1)
    assert not b1.any() and not b2.any()


@pytest.mark.parametrize(
    "clone", [MLP.copy, copy.deepcopy, lambda Q: pickle.loads(pickle.dumps(Q))]
)
def test_training_a_copy_does_not_change_the_original(clone):
    original = MLP.initialise([1, 16, 1], np.random.default_rng(0))
    x = np.linspace(-1, 1, 20, dtype=np.float32)[:, None]
    before = original(x)
    network = clone(original)
    adam = Adam(network.theta)
    for _ in range(300):
        output, inputs = network.forward(x)
        network.theta -= adam.step(network.backward(inputs, output - x**2), 0.01)
    assert abs(network(x) - x**2).max() < 0.1
    assert np.array_equal(original(x), before)


def test_first_adam_steps_equal_the_learning_rate():
    adam = Adam(np.zeros(1))
    assert_allclose([adam.step(np.ones(1), 0.1) for _ in range(2)], 0.1, rtol=1e-6)


def test_adam_matches_a_manual_calculation():
    adam = Adam(np.zeros(2))
    adam.step(np.array([1.0, 1e-8]), 0.1)
    m_hat = (0.9 * 0.1 - 0.1 * 3) / 0.19
    v_hat = (0.999 * 0.001 + 0.001 * 9) / 0.001999
    expected = [0.1 * m_hat / v_hat**0.5, 0.05]  # the second gradient is as small as epsilon
    assert_allclose(adam.step(np.array([-3.0, 1e-8]), 0.1), expected, rtol=1e-7)


def test_adam_has_no_subnormal_moments():
    adam = Adam(np.zeros(1, np.float32))
    tiny = np.finfo(np.float32).tiny
    for step in range(3001):
        adam.step(np.full(1, step == 0, np.float32), 0.1)
        assert not 0 < adam.m[0] < tiny and not 0 < adam.v[0] < tiny
