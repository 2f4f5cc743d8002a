"""Property tests: the simulators conserve energy, for any physical parameters and any state."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pendulum_rl import CONTROL_PERIOD, MODELS, DoublePendulum, Pendulum


@st.composite
def draw_model(draw):
    """A frictionless robot. Each inertia is mass * (centre^2 + gyration_radius^2)."""
    parameters = dict(g=draw(st.floats(3, 12)), Ir=draw(st.floats(0, 1e-4)))
    for link in "12":
        length = draw(st.floats(0.2, 1))
        mass = draw(st.floats(0.3, 2))
        centre = length * draw(st.floats(0.3, 1))
        gyration_radius = length * draw(st.floats(0.25, 0.5))
        parameters |= {f"l{link}": length, f"m{link}": mass, f"r{link}": centre}
        parameters[f"I{link}"] = mass * (centre**2 + gyration_radius**2)
    return DoublePendulum(**parameters, joint=draw(st.integers(0, 1)))


official_models = st.sampled_from([model for model in MODELS.values() if not model.has_friction])
models = draw_model() | official_models
# The shoulder is never at rest, so that no state is an equilibrium.
shoulder_speeds = st.floats(0.5, 3) | st.floats(-3, -0.5)
angles = st.floats(-np.pi, np.pi)
states = st.tuples(angles, angles, shoulder_speeds, st.floats(-3, 3)).map(np.array)


def simulate(model, state, dt, step_count, torque=0.0):
    """Return the (step_count + 1, 4) states under a constant torque."""
    trajectory = [state[None]]
    for _ in range(step_count):
        trajectory.append(model.step(trajectory[-1], np.array([torque]), dt))
    return np.concatenate(trajectory)


def assert_angles_integrate_speeds(trajectory, dt, tolerance):
    """A simulator that never moves would conserve energy too."""
    speed_integral = np.trapezoid(trajectory[:, 2:], dx=dt, axis=0)
    assert_allclose(trajectory[-1, :2] - trajectory[0, :2], speed_integral, atol=tolerance)
    assert np.ptp(trajectory[:, 0]) > 1e-3


@given(models, states)
def test_energy_equals_that_of_two_rigid_bodies(model, state):
    model = replace(model, Ir=0.0)
    angles, speeds = state[:2].cumsum(), state[2:].cumsum()  # of each link, from hanging
    directions = -1j * np.exp(1j * angles)  # in the complex plane, whose imaginary axis is up
    lever_arms = np.array([[model.r1, 0], [model.l1, model.r2]])
    positions = lever_arms @ directions
    velocities = lever_arms @ (1j * speeds * directions)
    masses = np.array([model.m1, model.m2])
    central_inertias = (model.I1, model.I2) - masses * np.diag(lever_arms) ** 2
    kinetic = (masses @ abs(velocities) ** 2 + central_inertias @ speeds**2) / 2
    assert model.energy(state) == pytest.approx(kinetic + model.g * masses @ positions.imag)


@given(models, states)
def test_unforced_energy_is_conserved_with_small_steps(model, state):
    trajectory = simulate(model, state, dt=5e-4, step_count=200)
    assert_angles_integrate_speeds(trajectory, 5e-4, tolerance=1e-4)
    assert_allclose(model.energy(trajectory), model.energy(state), rtol=0, atol=1e-7)


@settings(max_examples=10)
@given(models, states)
def test_unforced_energy_is_conserved_over_a_10_s_episode_at_the_control_period(model, state):
    trajectory = simulate(model, state, CONTROL_PERIOD, round(10 / CONTROL_PERIOD))
    assert_angles_integrate_speeds(trajectory, CONTROL_PERIOD, tolerance=0.05)
    assert abs(model.energy(trajectory) - model.energy(state)).max() < 1e-3 * model.top_energy


@given(
    models,
    states,
    st.floats(-3, 3),
    st.tuples(st.floats(-0.02, 0.05), st.floats(-0.02, 0.05)),
    st.tuples(st.floats(0, 0.1), st.floats(0, 0.1)),
)
def test_energy_changes_by_the_work_of_torque_and_friction(model, state, torque, b, cf):
    model = replace(model, b1=b[0], b2=b[1], cf1=cf[0], cf2=cf[1])
    trajectory = simulate(model, state, dt=1e-4, step_count=300, torque=torque)
    v = trajectory[:, 2:]
    friction = v * b + np.arctan(100 * v) * cf
    power = torque * v[:, model.joint] - (friction * v).sum(axis=1)
    energy_change = model.energy(trajectory[-1]) - model.energy(state)
    assert_angles_integrate_speeds(trajectory, 1e-4, tolerance=1e-5)
    assert_allclose(energy_change, np.trapezoid(power, dx=1e-4), rtol=0, atol=1e-5)


@given(st.floats(1.0, 3.0))
def test_pendulum_energy_error_is_bounded(angle):
    """Symplectic Euler does not conserve energy exactly, but its error does not grow."""
    trajectory = [np.array([angle, 0.0])]
    for _ in range(600):
        trajectory.append(Pendulum.step(trajectory[-1], 0.0)[0])
    angles, speeds = np.transpose(trajectory[1:])
    errors = abs(speeds**2 / 2 + 15 * (np.cos(angles) - np.cos(angle)))
    assert errors[400:].max() < 1.1 * errors[:200].max() < 3
    assert angles.max() > np.pi  # It swings through the bottom.
