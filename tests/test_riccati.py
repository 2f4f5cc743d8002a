import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lqr
from pendulum_rl import MODELS

INTEGRATOR = np.array([[0.0, 1], [0, 0]]), np.array([[0.0], [1]])
TWO_OSCILLATORS = np.kron(np.eye(2), [[0, 1], [-2, 0]]), [0, 1, 0, 3]
sizes = st.integers(1, 6), st.integers(1, 3), st.integers(0, 2**32)


def sample_problem(n, m, rng):
    A, B, C, D = (rng.normal(size=shape) for shape in ((n, n), (n, m), (n, n), (m, m)))
    return A, B, C.T @ C, D.T @ D + 0.1 * np.eye(m)


def change_units(units, A, B, Q, R):
    """Return the same problem for z, where x = units * z."""
    return A * units / units[:, None], B / units[:, None], Q * np.outer(units, units), R


@given(*sizes)
def test_residual_is_zero_and_the_closed_loop_is_stable(n, m, seed):
    A, B, Q, R = sample_problem(n, m, np.random.default_rng(seed))
    K, S = lqr.lqr(A, B, Q, R)
    assert abs(A.T @ S + S @ A - K.T @ R @ K + Q).max() < 1e-7 * (1 + abs(K).max() ** 2)
    assert_allclose(R @ K, B.T @ S, atol=1e-8 * abs(S).max())
    assert np.linalg.eigvals(A - B @ K).real.max() < 0


@settings(max_examples=100)
@given(*sizes)
def test_gain_is_invariant_to_the_state_units(n, m, seed):
    rng = np.random.default_rng(seed)
    problem = sample_problem(n, m, rng)
    units = 10 ** rng.uniform(-6, 6, n)
    K = lqr.lqr(*problem)[0]
    assert_allclose(lqr.lqr(*change_units(units, *problem))[0] / units, K, atol=1e-6 * abs(K).max())


@settings(max_examples=100)
@given(*sizes)
def test_uncontrollable_undamped_mode_is_rejected(n, m, seed):
    rng = np.random.default_rng(seed)
    A, B, Q, R = sample_problem(n + 2, m, rng)
    A[n:] = 0
    A[n:, n:] = np.array([[0, 1], [-1, 0]]) * 10 ** rng.uniform(-1, 1)
    B[n:] = 0
    rotation = np.linalg.qr(rng.normal(size=A.shape))[0]  # It mixes the mode into all states.
    units = 10 ** rng.uniform(-3, 3, n + 2)
    with pytest.raises(ValueError, match="not stabilisable"):
        lqr.lqr(*change_units(units, rotation @ A @ rotation.T, rotation @ B, Q, R))


@pytest.mark.parametrize(
    "A, B, Q, R, cause",
    [
        (np.eye(2), [1, 0], np.eye(2), 1, "not stabilisable"),
        (*TWO_OSCILLATORS, np.eye(4), 1, "not stabilisable"),
        ([[0, 1], [-1, 0]], [0, 1], np.zeros((2, 2)), 1, "imaginary axis"),
        ([[-1, 3j], [0, -1]], np.eye(2), np.eye(2), np.eye(2), "must be real"),
        (*INTEGRATOR, np.eye(2), 0, "R must be positive"),
        (*INTEGRATOR, np.diag([1, -1]), 1, "Q must be positive semidefinite"),
        (*INTEGRATOR, np.diag([1e12, -1e-3]), 1, "Q must be positive semidefinite"),
        (*INTEGRATOR, [[1, 1], [0, 1]], 1, "Q must be symmetric"),
        (*INTEGRATOR, np.eye(3), 1, "Q must have shape"),
        (*INTEGRATOR, np.eye(2), np.nan, "R must be finite"),
    ],
)
def test_error_names_the_cause(A, B, Q, R, cause):
    with pytest.raises(ValueError, match=cause):
        lqr.lqr(A, B, Q, R)


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7, 1e-9])
def test_nearly_uncontrollable_system_gets_a_gain_or_a_conditioning_error(gap):
    A, B = np.diag([1, 1 + gap]), np.ones((2, 1))
    try:
        K = lqr.lqr(A, B, np.eye(2), 1)[0]
    except ValueError as error:
        assert "ill-conditioned" in str(error) and gap < 1e-5
    else:
        assert np.linalg.eigvals(A - B @ K).real.max() < 0


@pytest.mark.parametrize("Q, K", [([[1, 4e-16], [0, 1]], [1, 3**0.5]), (np.diag([1, 2]), [1, 2])])
def test_solver_accepts_rounding_errors_and_repeated_poles(Q, K):
    assert_allclose(lqr.lqr(*INTEGRATOR, Q, 1)[0][0], K, rtol=1e-10)


@pytest.mark.parametrize("scale", [1e-10, 1e10])
def test_gain_is_invariant_to_the_cost_scale(scale):
    assert_allclose(lqr.lqr(*INTEGRATOR, scale * np.eye(2), scale)[0][0], [1, 3**0.5])


def test_gain_with_a_small_input_cost():
    K = lqr.lqr(*lqr.linearise(MODELS["acrobot", "v1"]), np.eye(4), 1e-5)[0]
    assert_allclose(K[0], [-48688.918, -21231.478, -10029.304, -4790.777], rtol=1e-6)


@pytest.mark.parametrize("key", MODELS)
@pytest.mark.parametrize("r", [1e-6, 1, 1e6])
def test_solution_matches_scipy_for_the_official_models(key, r):
    solve = pytest.importorskip("scipy.linalg").solve_continuous_are
    problem = *lqr.linearise(MODELS[key]), np.eye(4), r
    assert_allclose(lqr.lqr(*problem)[1], solve(*problem), rtol=1e-5)


def test_solver_passes_scipys_carex_examples():
    solvers = pytest.importorskip("scipy.linalg.tests.test_solvers")
    solved_count = 0
    for A, B, Q, R, _ in solvers.TestSolveContinuousAre.cases:
        A, B, Q, R = map(np.atleast_2d, (A, B, Q, R))
        if np.iscomplexobj(A + Q) or np.linalg.eigvalsh(Q)[0] < -1e-12 * abs(Q).max():
            continue
        K, S = lqr.lqr(A, B, Q, R)
        terms = [A.T @ S, S @ A, -K.T @ R @ K, Q]
        assert abs(sum(terms)).max() < 1e-6 * abs(np.array(terms)).max()
        assert np.linalg.eigvals(A - B @ K).real.max() < 0
        solved_count += 1
    assert solved_count >= 17


@pytest.mark.parametrize("c", [0.3, 0.1, 0.7, 1.1])
def test_rank_deficient_cost_from_float32_is_accepted(c):
    C = np.array([[1, c]], np.float32)
    assert_allclose(lqr.lqr(*INTEGRATOR, C.T @ C, 1)[0][0], [1, (2 + c**2) ** 0.5], rtol=1e-6)
