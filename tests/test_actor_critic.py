import itertools
import json

import numpy as np
import pytest
from conftest import compute_mean_return
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import actor_critic
from pendulum_rl import Pendulum

CENTRES = np.array(list(itertools.product(np.linspace(-1, 1, 15), repeat=3)))


def compute_dense_features(state):
    """The blog's 3,375 features, ordered like the weights: speed, then cos, then sin."""
    point = [state[1] / 8, np.cos(state[0]), np.sin(state[0])]
    return np.exp(-((CENTRES - point) ** 2).sum(axis=1) / 0.02) / (0.1 * np.sqrt(2 * np.pi))


@pytest.mark.parametrize("discount_actor, bootstrap", [(False, False), (True, False), (True, True)])
def test_blog_preset_matches_a_dense_reference_implementation(discount_actor, bootstrap):
    rng = np.random.default_rng(3)
    w, theta = np.zeros((2, 3375))
    for sigma in 0.5, 0.3:
        state = Pendulum.sample_initial_states(rng, 1)[0]
        for t in range(200):
            phi = compute_dense_features(state)
            action = rng.normal(theta @ phi, sigma)
            state, reward = Pendulum.step(state, action)
            delta = (
                reward + 0.99 * (t < 199 or bootstrap) * w @ compute_dense_features(state) - w @ phi
            )
            I = 0.99**t if discount_actor else 0.99
            w += 5e-3 * delta * phi
            theta += 1e-4 * I * delta * (action - theta @ phi) / sigma**2 * phi
    options = dict(discount_actor=discount_actor, bootstrap=bootstrap)
    agent = actor_critic.train(actor_critic.Config(preset="blog", episodes=2, seed=3, **options))
    assert_allclose(agent.w, w, rtol=0, atol=1e-3)
    assert_allclose(agent.theta, theta, rtol=0, atol=1e-4)
    assert abs(theta).max() > 0.01


@given(st.integers(2, 5), st.integers(1, 6), st.integers(0, 2**32))
def test_batched_features_equal_single_feature_vectors(kernels, n, seed):
    rng = np.random.default_rng(seed)
    agent = actor_critic.create_training_state(actor_critic.Config(kernels=kernels)).agent
    observations = Pendulum.observe(Pendulum.sample_initial_states(rng, n))
    vectors = np.array([agent.features(row).vector() for row in observations])
    weights, coefficients = rng.normal(size=kernels**3), rng.normal(size=n)
    assert_allclose(agent.features(observations).dot(weights), vectors @ weights, atol=1e-5)
    assert_allclose(
        agent.features(observations).sum_weighted(coefficients), coefficients @ vectors, atol=1e-5
    )


def test_batched_loop_bootstraps_at_the_time_limit(monkeypatch):
    """If every reward is -1, the value is -1 / (1 - gamma) only with bootstrapping."""
    monkeypatch.setattr(Pendulum, "HORIZON", 2)
    monkeypatch.setattr(Pendulum, "sample_initial_states", lambda rng, n: np.zeros((n, 2)))
    monkeypatch.setattr(Pendulum, "step", lambda state, torque: (state, -np.ones(len(state))))
    agent = actor_critic.train(actor_critic.Config(gamma=0.9, episodes=20_000, kernels=3))
    assert agent.compute_value(Pendulum.observe(np.zeros((1, 2)))) == pytest.approx(-10, abs=0.01)


def test_truncated_step_returns_the_state_before_the_reset():
    env = actor_critic.VectorPendulum(1, np.random.default_rng(0))
    env.episode_step[:] = 199
    expected = Pendulum.step(env.state, np.zeros(1))[0]
    assert np.array_equal(env.step(np.zeros(1), lambda *_: None)[0], Pendulum.observe(expected))
    assert not np.array_equal(env.state, expected)


def test_gae_stops_at_the_end_of_an_episode():
    truncated = np.array([False, True, False, False])
    assert actor_critic.compute_gae(np.array([1.0, 2, 4, 8]), truncated, 1, 0.5).tolist() == [
        2,
        2,
        8,
        8,
    ]


def test_applied_noise_excludes_the_clipped_part():
    mean, noise = np.array([0, 2, 5, 2]), np.array([1, 1, 1, -1])
    assert actor_critic.compute_applied_noise(mean, noise).tolist() == [1, 0.5, 0, -0.5]


def test_default_run_exceeds_sac_and_reloads(pendulum_run):
    results = json.loads((pendulum_run / "results.json").read_text())
    assert results["mean_return"] > -143.1
    assert compute_mean_return(actor_critic.load(pendulum_run)) == pytest.approx(
        results["mean_return"], abs=1e-3
    )


@pytest.mark.parametrize("envs", [10, 500])
def test_batched_loop_learns_with_other_env_counts(envs):
    assert compute_mean_return(actor_critic.train(actor_critic.Config(envs=envs))) > -148


def test_config_rejects_an_option_of_the_other_loop():
    with pytest.raises(ValueError, match="envs would have no effect"):
        actor_critic.Config(preset="blog", envs=4)
