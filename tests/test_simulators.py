import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pendulum_rl import A0, MODELS, Pendulum, compute_goal_error
from realaigym.models import sample_models

seeds = st.integers(0, 2**32)
models = st.sampled_from([model for model in MODELS.values() if not model.has_friction])
FRICTION = {"Ir": 1e-4, "b1": 0.05, "b2": -0.02, "cf1": 0.1, "cf2": 0.07}


def sample_states(seed, n=4):
    return np.random.default_rng(seed).uniform(-3, 3, (n, 4))


def simulate(model, state, torque, dt, steps):
    states = [state]
    for _ in range(steps):
        states.append(model.step(states[-1], torque, dt))
    return np.array(states)


def test_step_matches_the_official_simulator():
    model, x = replace(A0, **FRICTION), np.array([[0.7, -1.1, 2.0, -3.0]])
    expected = [0.7039771795042326, -1.1059250777791436, 1.9771709884869806, -2.9250769702836363]
    assert_allclose(model.step(x, np.array([1.5]))[0], expected, rtol=0, atol=1e-10)
    assert_allclose(model.energy(x), -3.398347096189609, rtol=0, atol=1e-10)


def test_dynamics_match_the_reference_values(reference_directory):
    benchmarks = {"A.0": "v1", "C.0": "v1", "C.1": "v2"}
    for case in json.loads((reference_directory / "expected.json").read_text())["dynamics"]:
        model = replace(MODELS[case["robot"], benchmarks[case["model"]]], **case["changed"])
        x, u = np.array([case["state"]]), np.array([case["torque"]])
        acceleration = model.derivative(x.T, model.on_both_joints(u, 1).T)[2:, 0]
        actual = [*acceleration, *model.energy(x), *model.step(x, u)[0]]
        expected = [*case["acceleration"], case["energy"], *case["after_rk4_step_of_2ms"]]
        assert_allclose(actual, expected, rtol=0, atol=1e-10)


@given(models, seeds)
def test_rk4_is_fourth_order(model, seed):
    x, u = sample_states(seed, 16), np.ones(16)
    coarse, fine, exact = (simulate(model, x, u, 0.04 / n, n)[-1] for n in (8, 16, 128))
    order = np.log2(np.linalg.norm(coarse - exact) / np.linalg.norm(fine - exact))
    assert order == pytest.approx(4, abs=0.3)


@given(models, seeds)
def test_batch_equals_its_single_rows(model, seed):
    rng = np.random.default_rng(seed)
    x, u, m2, cf1 = sample_states(seed), *rng.uniform(0.4, 0.6, (3, 4))
    batch = replace(model, m2=m2, cf1=cf1).step(x, u)
    rows = [replace(model, m2=m2[i], cf1=cf1[i]).step(x[[i]], u[[i]])[0] for i in range(4)]
    assert_allclose(batch, rows, rtol=0, atol=1e-13)
    single_steps = [Pendulum.step(x[[i], :2], u[[i]])[0][0] for i in range(4)]
    assert_allclose(Pendulum.step(x[:, :2], u)[0], single_steps, rtol=0, atol=1e-13)


@given(models, seeds)
def test_sampled_models_have_a_positive_definite_mass_matrix(model, seed):
    sampled = sample_models(model, np.random.default_rng(seed), 500, 0.4)
    m11, m12, m22 = sampled.compute_mass_matrix(np.zeros(500))
    assert (m11 * m22 > m12**2).all()
    assert sampled.m2.std() > 0.05


@pytest.mark.parametrize(
    "state, torque, expected_state, reward",
    [
        ((np.pi / 2, 8), 2, (1.9707963267948965, 8), -8.871401100272339),  # speed clipped first
        ((-1.5 * np.pi, 0), 0, (-4.67488898038469, 0.75), -2.4674011002723395),  # wrapping
        ((0, 0), 1, (0.0075, 0.15), -0.001),
        ((3, -0.5), -7, (2.965292000302245, -0.6941599939550996), -9.029),
    ],
)
def test_pendulum_matches_gymnasium(state, torque, expected_state, reward):
    next_state, actual_reward = Pendulum.step(np.array([state]), np.array([torque]))
    assert_allclose([*next_state[0], *actual_reward], [*expected_state, reward], rtol=0, atol=1e-10)


def test_goal_error_wraps_around():
    assert_allclose(
        compute_goal_error(np.array([[-np.pi + 0.01, 0, 0, 0]])), [[0.01, 0, 0, 0]], atol=1e-12
    )


@pytest.mark.parametrize("step, width", [(A0.step, 4), (lambda x, u: Pendulum.step(x, u)[0], 2)])
def test_torque_shapes_never_broadcast(step, width):
    x, u = sample_states(0)[:, :width], np.arange(4.0)
    assert np.array_equal(step(x, u[:, None]), step(x, u))
    with pytest.raises(ValueError, match=r"\(4,\), got \(4, 3\)"):
        step(x, np.zeros((4, 3)))


def test_dynamics_use_the_models_gravity_and_gear_ratio():
    x = np.array([[0.7, -1.1, 0.0, 0.0]])
    low_gravity = replace(A0, g=A0.g / 6).derivative(x.T, np.zeros((2, 1)))
    assert_allclose(6 * low_gravity, A0.derivative(x.T, np.zeros((2, 1))))
    assert replace(A0, Ir=1e-4, gr=10).constant_inertias[2] == pytest.approx(A0.I2 + 0.01)


def test_passive_motor_only_compensates_friction():
    model = MODELS["pendubot", "v2-hardware"]
    states = np.array([[0, 0, 0, 0], [0, 0, 0, 50], [0, 0, 0, -50.0]])
    torques = model.compensate_friction(np.full(3, 9.0), states)
    assert_allclose(torques, [[6, 0], [6, 0.207], [6, -0.207]], atol=1e-3)
    torques = replace(model, cf2=2.0).compensate_friction(np.zeros(3), states)
    assert torques[:, 1].max() == pytest.approx(0.5, abs=1e-3)


def test_one_robot_may_have_array_parameters():
    state, torque = np.ones((1, 4)), np.ones(1)
    assert_allclose(replace(A0, m2=np.array([A0.m2])).step(state, torque), A0.step(state, torque))
