"""Property tests: each analytic gradient equals its central finite difference."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

import actor_critic
import dqn
from dqn import MLP, Batch
from pendulum_rl import Pendulum
from swingup.networks import MirroredMLP, MLPWithHead, create_quadratic_network

NETWORK_CLASSES = [MLP, MLPWithHead, MirroredMLP]


def create_array_strategy(*shape):
    """Nonzero numbers, because a ReLU has no derivative at 0."""
    return arrays(float, shape, elements=st.floats(0.05, 2) | st.floats(-2, -0.05))


def draw_network_and_input(draw, network_class):
    """Return a float64 network with drawn sizes and weights, and a batch of inputs for it."""
    sizes = draw(st.lists(st.integers(1, 6), min_size=2, max_size=4))
    if network_class is MLPWithHead:
        levels = draw(create_array_strategy(sizes[-1]))
        network = create_quadratic_network(sizes, levels, np.random.default_rng(0))
    elif network_class is MirroredMLP:
        network = MirroredMLP(sizes, None, signs=-((-1.0) ** np.arange(sizes[0])))
    else:
        network = MLP(sizes, None)
    assert type(network) is network_class
    weight_count = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(network.sizes))
    network.theta = draw(create_array_strategy(weight_count))
    x = draw(create_array_strategy(draw(st.integers(1, 5)), sizes[0]))

    layer_inputs = network.forward(x)[1][1 - len(sizes) :]
    for layer_input, (w, b) in zip(layer_inputs[:-1], network.get_layers(), strict=False):
        assume(abs(layer_input @ w + b).min() > 1e-3)  # No finite difference crosses a ReLU's 0.
    return network, x


def differentiate_numerically(function, theta, h=1e-6):
    steps = h * np.eye(theta.size)
    return np.array([(function(theta + step) - function(theta - step)) / (2 * h) for step in steps])


@pytest.mark.parametrize("network_class", NETWORK_CLASSES)
@given(st.data())
def test_backpropagation_matches_finite_differences(network_class, data):
    network, x = draw_network_and_input(data.draw, network_class)
    output, layer_inputs = network.forward(x)
    d_output = data.draw(create_array_strategy(*output.shape))
    network(-x)  # Double DQN evaluates Q between forward and backward. That must have no effect.

    def compute_loss(theta):
        return (replace(network, theta=theta)(x) * d_output).sum()

    expected = differentiate_numerically(compute_loss, network.theta)
    assert_allclose(network.backward(layer_inputs, d_output), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("network_class", NETWORK_CLASSES)
@given(st.data())
def test_td_loss_gradient_matches_finite_differences(network_class, data):
    Q, s = draw_network_and_input(data.draw, network_class)
    n, action_count = Q(s).shape
    a = data.draw(arrays(int, n, elements=st.integers(0, action_count - 1)))
    y = data.draw(create_array_strategy(n))

    def compute_loss(theta):
        return ((replace(Q, theta=theta)(s)[range(n), a] - y) ** 2).mean()

    batch = Batch(s, a, None, None, None)
    gradient, loss, mean_q = dqn.compute_loss_gradient(Q, batch, y, dqn.compute_squared_loss)
    assert_allclose([loss, mean_q], [compute_loss(Q.theta), Q(s)[range(n), a].mean()], atol=1e-9)
    expected = differentiate_numerically(compute_loss, Q.theta)
    assert_allclose(gradient, expected, rtol=1e-4, atol=1e-4)


@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(0.1, 2))
def test_log_policy_derivative_matches_finite_differences(action, mean, sigma):
    def compute_log_policy(mean):
        return -((action - mean[0]) ** 2) / (2 * sigma**2)

    expected = differentiate_numerically(compute_log_policy, np.array([mean]), h=1e-5)
    derivative = actor_critic.differentiate_log_policy(action - mean, sigma)
    assert_allclose(derivative, expected, atol=1e-6)


@pytest.mark.parametrize("preset", ["default", "blog"])
@given(st.data(), st.integers(2, 4), st.integers(1, 4), st.floats(0.1, 2))
def test_actor_gradient_through_the_features_matches_finite_differences(
    preset, data, kernels, n, sigma
):
    agent = actor_critic.create_training_state(actor_critic.Config(preset, kernels=kernels)).agent
    states = data.draw(arrays(float, (n, 2), elements=st.floats(-8, 8)))
    theta = data.draw(create_array_strategy(kernels**3))
    actions = data.draw(create_array_strategy(n))
    observations = Pendulum.observe(states)
    phi = agent.features(observations)

    def compute_log_likelihood(theta):
        z = (actions - phi.dot(theta)) / sigma
        return (-(z**2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))).sum()

    expected = differentiate_numerically(compute_log_likelihood, theta, h=1e-4)
    d_log_pi = actor_critic.differentiate_log_policy(actions - phi.dot(theta), sigma)
    vectors = [agent.features(observation).vector() for observation in observations]
    tolerance = 1e-5 * (1 + abs(d_log_pi).max())  # The features are float32.
    assert_allclose(d_log_pi @ vectors, expected, atol=tolerance)  # as in `learn`
    assert_allclose(phi.sum_weighted(d_log_pi), expected, atol=tolerance)  # as in `learn_batched`
