"""Balancing with a linear-quadratic regulator (LQR), and the hand-over to it after a swing-up.

Near upright, the error e = state - GOAL follows de/dt = A e + B u. The torque u = -K e minimises
the integral of e'Qe + u'Ru, where ' is the transpose. That minimum is the cost-to-go e'Se, and

    A'S + SA - S B R^-1 B'S + Q = 0   (the Riccati equation),     K = R^-1 B'S.

The LQR only works near upright, so `HandOver` switches to it when e'Se is below a threshold.
`python lqr.py` prints the gain, the poles and the region of attraction of a robot.
"""

from dataclasses import replace
from importlib import import_module

import numpy as np
from numpy.linalg import norm
from numpy.typing import ArrayLike

import pendulum_rl
from pendulum_rl import GOAL, Array, Controller, DoublePendulum, compute_goal_error, saturate

# The weights of `Regulator`, tuned for each robot of `pendulum_rl.MODELS`.
DEFAULTS = {
    ("pendubot", "v1"): dict(q_angle=1.0, q_speed=1.0, r=1.0),
    ("pendubot", "v2"): dict(q_angle=1.0, q_speed=0.3, r=1.0),
    ("pendubot", "v3"): dict(q_angle=1.0, q_speed=0.1, r=0.1),
    ("pendubot", "v2-hardware"): dict(q_angle=1.0, q_speed=0.1, r=1.0),
    ("acrobot", "v1"): dict(q_angle=5.0, q_speed=0.05, r=1.0),  # a high gain, to reject friction
    ("acrobot", "v2"): dict(q_angle=1.0, q_speed=0.1, r=1.0),
    ("acrobot", "v3"): dict(q_angle=1.0, q_speed=0.1, r=1.0),
    ("acrobot", "v2-hardware"): dict(q_angle=1.0, q_speed=0.05, r=1.0),
}


def lqr(A: ArrayLike, B: ArrayLike, Q: ArrayLike, R: ArrayLike) -> tuple[Array, Array]:
    """Design the control u = -K x that minimises the integral of x'Qx + u'Ru for dx/dt = Ax + Bu.

    A   (n, n) state matrix.
    B   (n, m) input matrix.
    Q   (n, n) state cost, symmetric and positive semidefinite.
    R   (m, m) input cost, symmetric and positive definite.

    Return the gain K (m, n) and the stabilising solution S (n, n) of the Riccati equation.
    Raise ValueError, with the cause, if there is no such solution.
    """
    A, B, Q, R = validate_matrices(A, B, Q, R)

    # Substitute u = input_transform @ u_new, so that R becomes the identity.
    input_transform = np.linalg.inv(np.linalg.cholesky(R)).T
    B = B @ input_transform
    # Substitute x = scales * x_new, so that the accuracy does not depend on the units of x.
    scales = compute_balancing_scales(A, B @ B.T, Q)
    A = A * scales / scales[:, None]
    B = B / scales[:, None]
    Q = Q * scales * scales[:, None]

    validate_solvability(A, B, Q)
    S = solve_riccati(A, B, Q)

    # Undo both substitutions.
    K = input_transform @ B.T @ S / scales
    return K, S / scales / scales[:, None]


def linearise(model: DoublePendulum) -> tuple[Array, Array]:
    """Return A (4, 4) and B (4, 1), the derivatives of `model`'s dynamics f(x, u) at GOAL.

    The complex-step derivative df/dx = Im f(x + ih) / h has no subtraction, so h can be tiny and
    the result is exact. Coulomb friction is omitted: it is nearly discontinuous at zero speed.
    """
    h = 1e-30
    equilibrium = np.append(GOAL, (0, 0))  # 4 states, then 2 torques
    perturbed = equilibrium[:, None] + 1j * h * np.eye(6)  # Column j perturbs variable j.
    smooth_model = replace(model, cf1=0.0, cf2=0.0)
    jacobian = smooth_model.derivative(perturbed[:4], perturbed[4:]).imag / h
    return jacobian[:, :4], jacobian[:, [4 + model.joint]]


class Regulator:
    """The LQR that balances `model`, for Q = diag(q_angle, q_angle, q_speed, q_speed) and R = r.

    q_angle    The cost per rad^2 of angle error. `DEFAULTS` has tuned values of all three weights.
    q_speed    The cost per (rad/s)^2 of speed.
    r          The cost per Nm^2 of torque.
    take_over  The cost-to-go e'Se below which `HandOver` switches to the LQR.
               The default is `estimate_region_of_attraction()`.
    hand_back  The cost-to-go above which it switches back. The default is 50 * take_over, because
               e'Se of the nonlinear system can increase before it converges.

    The attributes K (1, 4) and S (4, 4) are the results of `lqr`.
    """

    def __init__(
        self,
        model: DoublePendulum,
        q_angle: float,
        q_speed: float,
        r: float,
        take_over: float | None = None,
        hand_back: float | None = None,
    ) -> None:
        self.model = model
        A, B = linearise(model)
        Q = np.diag([q_angle, q_angle, q_speed, q_speed])
        self.K, self.S = lqr(A, B, Q, r)
        self.take_over = self.estimate_region_of_attraction() if take_over is None else take_over
        self.hand_back = 50 * self.take_over if hand_back is None else hand_back
        if not 0 <= self.take_over <= self.hand_back:
            raise ValueError(f"expected 0 <= take_over <= hand_back, got {take_over}, {hand_back}")

    def compute_torque(self, error: Array) -> Array:
        """Map (n, 4) errors to the (n,) torques -K e in Nm, clipped to the motor limit."""
        return saturate(error @ -self.K[0], self.model.max_torque)

    def compute_cost_to_go(self, error: Array) -> Array:
        """Map (n, 4) errors to the (n,) values of e'Se."""
        return np.einsum("ni,ni->n", error @ self.S, error)

    def estimate_region_of_attraction(self, success_rate: float = 0.99, n: int = 200) -> float:
        """Return the level c at which the fraction `success_rate` of errors with e'Se = c converge.

        It simulates `n` errors for each of 11 levels, with the nonlinear dynamics and the motor
        limit, and interpolates. Raise ValueError if even the smallest level fails.
        """
        reference_level = 0.01 * self.S[0, 0]  # e'Se at rest, with the whole arm tilted by 0.1 rad
        levels = reference_level * 2.0 ** np.arange(-7, 4)
        unit_errors = self.sample_level_set(np.random.default_rng(0), n)
        errors = np.concatenate([np.sqrt(level) * unit_errors for level in levels])
        success_rates = self.check_convergence(errors).reshape(len(levels), n).mean(axis=1)
        if success_rates[0] < success_rate:
            cause = describe_stabilisation_failure(self.model)
            raise ValueError(f"the LQR cannot stabilise from e'Se = {levels[0]:.3g}: {cause}")

        # Interpolate between the levels. np.interp needs strictly increasing failure rates.
        failure_rates = np.maximum.accumulate(1 - success_rates) + 1e-9 * np.arange(len(levels))
        log_level = np.interp(1 - success_rate, failure_rates, np.log(levels))
        return float(np.exp(log_level))

    def sample_level_set(self, rng: np.random.Generator, n: int) -> Array:
        """Return (n, 4) random errors with e'Se = 1."""
        z = rng.normal(size=(n, 4))
        z /= norm(z, axis=1, keepdims=True)
        L = np.linalg.cholesky(self.S)  # S = L L', so the row e = z L^-1 has e'Se = |z|^2 = 1.
        return z @ np.linalg.inv(L)

    @np.errstate(all="ignore")  # An arm whose state overflows to NaN counts as fallen.
    def check_convergence(self, error: Array) -> Array:
        """Return an (n,) mask: True where the LQR balances the arm from the (n, 4) `error`."""
        model = self.model
        duration = 10 * model.time_scale  # about 2 s for RealAIGym's robots
        state = GOAL + error
        indices = np.arange(len(state))  # of the arms that have not fallen
        for t in np.arange(0, duration, pendulum_rl.CONTROL_PERIOD):
            torque = self.compute_torque(compute_goal_error(state))
            state = model.step(state, model.compensate_friction(torque, state))
            # The tip must be above the pivot until duration / 2, and upright after that.
            min_height = pendulum_rl.UPRIGHT_HEIGHT if t > duration / 2 else 0
            is_above_minimum = model.compute_tip_height(state) > min_height
            if not is_above_minimum.all():
                state, indices = state[is_above_minimum], indices[is_above_minimum]
        return np.isin(np.arange(len(error)), indices)


class HandOver:
    """A controller that switches between `swing_up` and `regulator`, with hysteresis.

    Only the driven joint's torque of `swing_up` is used, and the friction compensation of the
    regulator's model is added to the result.

    `blend` makes the torque continuous: the difference between the two controllers at the switch
    is added to the LQR's torque, and decays with the time constant `blend`, in s. 0 disables it.
    """

    def __init__(self, swing_up: Controller, regulator: Regulator, blend: float = 0.0) -> None:
        self.swing_up = swing_up
        self.regulator = regulator
        self.blend = blend
        self.nominal_model = regulator.model
        self.reset(1)

    def reset(self, n: int) -> None:
        """Start `n` episodes under the swing-up controller."""
        self.swing_up.reset(n)
        self.is_balancing = np.zeros(n, dtype=bool)
        self.torque_offset = np.zeros(n)
        self.t = -np.inf  # of the previous call

    def __call__(self, states: Array, t: float) -> Array:
        """Map (n, 4) states at `t` seconds to torques in Nm: (n,), or (n, 2) with two motors."""
        regulator, model = self.regulator, self.nominal_model
        error = compute_goal_error(states)
        was_balancing = self.is_balancing
        threshold = np.where(was_balancing, regulator.hand_back, regulator.take_over)
        self.is_balancing = regulator.compute_cost_to_go(error) < threshold

        # The swing-up controller may return both joints' torques. Use the driven joint's.
        swing_up_torques = model.on_both_joints(self.swing_up(states, t), len(states))
        swing_up_torque = swing_up_torques[:, model.joint]
        lqr_torque = regulator.compute_torque(error)
        if self.blend:
            dt = t - self.t if t > self.t else pendulum_rl.CONTROL_PERIOD  # A stamp may repeat.
            decay = np.exp(-dt / self.blend)
            self.t = t
            difference = swing_up_torque - lqr_torque
            self.torque_offset = np.where(was_balancing, decay * self.torque_offset, difference)
        torque = np.where(self.is_balancing, lqr_torque + self.torque_offset, swing_up_torque)
        return model.compensate_friction(torque, states)


# The Riccati solver

ILL_CONDITIONED = "the Riccati equation is too ill-conditioned to solve accurately"


def solve_riccati(A: Array, B: Array, Q: Array) -> Array:
    """Return the stabilising S (n, n) of A'S + SA - S B B'S + Q = 0, the equation for R = I.

    A and Q are (n, n), and B is (n, m). Raise ValueError if S cannot be computed accurately.

    On an optimal trajectory, the state x and the costate p = S x follow d/dt [x; p] = H [x; p],
    with the Hamiltonian matrix H = [[A, -B B'], [-Q, -A']]. x and p decay to 0, so the columns of
    [I; S] span the stable subspace of H. There sign(H) is -1, which gives a linear equation for S:

        (sign(H) + I) [I; S] = 0.

    The loop is iterative refinement. Pass 1 solves this equation, from S = 0. Each later pass
    solves a Riccati equation for the correction to S, with A - B K as A and the residual as Q.
    """
    n = len(A)
    S = np.zeros((n, n))
    negligible_gain = 1e-6 * norm(A) / (norm(B) or 1)  # keeps the relative error finite if K = 0
    for _ in range(6):
        K = B.T @ S
        closed_loop = A - B @ K
        residual = A.T @ S + S @ A - K.T @ K + Q
        H = np.block([[closed_loop, -B @ B.T], [-residual, -closed_loop.T]])
        W = compute_matrix_sign(H) + np.eye(2 * n)
        correction = np.linalg.lstsq(W[:, n:], -W[:, :n], rcond=0)[0]  # W [I; correction] = 0
        S += (correction + correction.T) / 2
        relative_error = norm(B.T @ correction) / (norm(B.T @ S) + negligible_gain)
        if relative_error < 1e-9:
            break
    is_accurate = relative_error < 1e-4
    if not is_accurate or np.linalg.eigvals(A - B @ (B.T @ S)).real.max() >= 0:
        raise ValueError(ILL_CONDITIONED)
    return S


def compute_matrix_sign(Z: Array) -> Array:
    """Return the square matrix `Z` with each eigenvalue replaced by the sign of its real part.

    Newton's method for Z^2 = I is Z <- (Z + Z^-1) / 2. Unlike an eigendecomposition, it also works
    with repeated eigenvalues.
    """
    previous_change = np.inf
    for _ in range(100):
        determinant_sign, log_determinant = np.linalg.slogdet(Z)
        if determinant_sign == 0:
            raise ValueError(ILL_CONDITIONED)
        scaled = Z / np.exp(log_determinant / len(Z))  # Convergence is fastest from |det Z| = 1.
        Z = (scaled + np.linalg.inv(scaled)) / 2
        change = float(norm(Z - scaled) / norm(Z))
        if change < 1e-9 or previous_change < change < 1e-5:  # converged, or limited by rounding
            break
        previous_change = change
    return Z


# Numerical conditioning and validation. The method ends above this line.

FLOAT32_TOLERANCE = 1e-6  # relative; a matrix may have been computed in single precision


def compute_balancing_scales(A: Array, G: Array, Q: Array) -> Array:
    """Matrix balancing: return (n,) state scales that give the Hamiltonian similar-sized entries.

    A, G = B B' and Q are (n, n). Scaling the states divides the costates by the same factors. Each
    pass moves the sums of a state's row and of its column towards each other (Osborne's method).
    """
    n = len(A)
    magnitudes = abs(np.block([[A, G], [Q, A.T]]))
    scales = np.ones(n)
    for _ in range(100):
        all_scales = np.concatenate([scales, 1 / scales])
        entries = magnitudes * all_scales / all_scales[:, None]
        row_sums, column_sums = entries[:n].sum(axis=1), entries[:, :n].sum(axis=0)
        is_coupled = (row_sums > 0) & (column_sums > 0)
        scales[is_coupled] *= (row_sums[is_coupled] / column_sums[is_coupled]) ** 0.25
    return 2 ** np.rint(np.log2(scales))  # Powers of two cause no rounding error.


def validate_solvability(A: Array, B: Array, Q: Array) -> None:
    """Raise ValueError if the Riccati equation of A, B and Q has no stabilising solution."""
    if has_uncontrollable_mode(A, B, max_real_part=np.inf):
        raise ValueError("no stabilising solution: (A, B) is not stabilisable")
    if has_uncontrollable_mode(A.T, Q, max_real_part=0):  # Observability is the dual property.
        raise ValueError("no stabilising solution: Q does not observe a mode on the imaginary axis")


def has_uncontrollable_mode(A: Array, B: Array, max_real_part: float) -> bool:
    """Return whether (A, B) has an uncontrollable eigenvalue s with 0 <= Re s <= max_real_part.

    A is (n, n) and B is (n, m). A limit of infinity tests stabilisability, and 0 tests only the
    imaginary axis. By the Hautus test, s is uncontrollable if [A - s I, B] is rank-deficient.
    """
    n = len(A)
    A = A / (norm(A, 2) or 1)
    B = B / (norm(B, 2) or 1)
    # `eig` computes repeated eigenvalues to only half of the significant digits. Random feedback
    # separates them, and does not move the uncontrollable ones.
    feedback = np.random.default_rng(0).normal(size=B.T.shape) / np.sqrt(n)
    eigenvalues, left_eigenvectors = np.linalg.eig((A - B @ feedback).T)
    is_candidate = (eigenvalues.real > -1e-7) & (norm(B.T @ left_eigenvectors, axis=0) < 1e-4)
    for eigenvalue in eigenvalues[is_candidate]:
        s = np.clip(eigenvalue.real, 0, max_real_part) + 1j * eigenvalue.imag
        if np.linalg.svdvals(np.hstack([A - s * np.eye(n), B]))[-1] < 1e-13:
            return True
    return False


def validate_matrices(*matrices: ArrayLike) -> tuple[Array, Array, Array, Array]:
    """Return the A, B, Q and R of `lqr` as float matrices, or raise ValueError."""
    if any(np.iscomplexobj(M) for M in matrices):
        raise ValueError("A, B, Q and R must be real")
    A, B, Q, R = (np.atleast_2d(np.asarray(M, dtype=float)) for M in matrices)
    if np.ndim(matrices[1]) == 1:  # A 1-D B is a single input's column.
        B = B.T
    n, m = len(A), B.shape[1]
    for name, M, shape in ("A", A, (n, n)), ("B", B, (n, m)), ("Q", Q, (n, n)), ("R", R, (m, m)):
        if M.shape != shape or not M.size:
            raise ValueError(f"{name} must have shape {shape} and not be empty, got {M.shape}")
        if not np.isfinite(M).all():
            raise ValueError(f"{name} must be finite")
    if compute_min_scaled_eigenvalue("Q", Q) < -n * FLOAT32_TOLERANCE:
        raise ValueError("Q must be positive semidefinite")
    if compute_min_scaled_eigenvalue("R", R) <= 1e-15:
        raise ValueError("R must be positive definite")
    return A, B, (Q + Q.T) / 2, (R + R.T) / 2


def compute_min_scaled_eigenvalue(name: str, M: Array) -> float:
    """Return the smallest eigenvalue of `M` scaled to a unit diagonal, which removes its units.

    Raise ValueError, with `name`, unless M is symmetric.
    """
    scales = np.sqrt(abs(np.diag(M)))
    scales[scales == 0] = scales.max() or 1
    M = M / scales / scales[:, None]
    if abs(M - M.T).max() > FLOAT32_TOLERANCE:
        raise ValueError(f"{name} must be symmetric")
    return float(np.linalg.eigvalsh(M)[0])


def describe_stabilisation_failure(model: DoublePendulum) -> str:
    """Return the probable reason why no level of e'Se is in the region of attraction of `model`."""
    friction = (model.cf2, model.cf1)[model.joint]
    if friction:
        cause = f"the passive joint has {friction:g} Nm of Coulomb friction, too much to compensate"
        return f"{cause} with passive_torque={model.passive_torque:g} Nm (key tl{2 - model.joint})"
    causes = f"max_torque={model.max_torque:g} Nm is insufficient, the unstable pole is too fast"
    return f"{causes} for 2 ms steps, or a high r or low q_speed puts large errors at that level"


# The optional packages. Nothing above this line depends on them.


def __getattr__(name: str) -> object:
    """Import `lqr.Observer`, a state estimator for noisy and delayed sensors, on first use."""
    if name == "Observer":
        return import_module("swingup.observer").Observer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if __name__ == "__main__":
    from experiment.commands import show_lqr

    show_lqr()
