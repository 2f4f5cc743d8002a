"""A linear actor-critic on radial basis functions (RBFs), and the swing-up of a pendulum with it.

The critic's value is v(s) = w . phi(s). The actor's policy pi draws an action a from a Gaussian
with mean theta . phi(s) and standard deviation sigma. After each step (Sutton and Barto, 13.5):

    delta  =  r + gamma v(s') - v(s)
    w     +=  critic_rate delta phi(s)
    theta +=  actor_rate I delta grad ln pi(a | s)
    I     *=  gamma

I = gamma^t discounts the actor's update at step t. `learn` is that loop, from a blog post on
solving Pendulum with RBFs. As in the blog's code, I stays at gamma unless `discount_actor` is set.
`learn_batched`, the default of the command, is a faster variant for Pendulum only.
"""

from __future__ import annotations

import os

if __name__ == "__main__":  # Small matrices are fastest on one thread. NumPy reads this on import.
    for library in "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        os.environ.setdefault(library, "1")

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np

import dqn  # only for its validation functions
from dqn import Count, Positive, Seed, UnitInterval
from pendulum_rl import Array, Parameter, Pendulum, saturate

if TYPE_CHECKING:
    import gymnasium


def learn(
    env: gymnasium.Env | PendulumEnv,
    hp: Hyperparameters,
    after_step: Callback = lambda state: None,
    state: TrainingState | None = None,
) -> Agent:
    """Train an agent with an update after every action, and return it.

    env         A Gymnasium environment with a bounded observation of a few dimensions, and one
                bounded continuous action.
    hp          The hyperparameters.
    after_step  Called after each episode with the `TrainingState`, which has the returns so far.
    state       A state from `after_step` to resume from, in place.
    """
    if isinstance(hp, Config) and hp.loop == "batched":
        raise ValueError("hp has the batched loop's step sizes; use Hyperparameters, or call train")
    state = state or TrainingState(np.random.default_rng(hp.seed), Agent(hp, env))
    agent, rng, gamma = state.agent, state.rng, hp.gamma

    for episode in range(state.step + 1, hp.episodes + 1):
        sigma = hp.compute_sigma((episode - 1) / hp.episodes)
        s, _ = env.reset(seed=hp.seed if episode == 1 else None)
        phi = agent.features(s).vector()
        I = 1.0 if hp.discount_actor else gamma  # The blog's code keeps I constant at gamma.
        episode_return = 0.0
        terminated = truncated = False
        while not (terminated or truncated):
            mean = float(agent.theta @ phi)
            a = rng.normal(mean, sigma)
            s, reward, terminated, truncated, _ = env.step(agent.convert_actions(a))
            r = validate_step(a, s, float(reward))
            phi_next = agent.features(s).vector()
            # The blog's code treats the time limit as a terminal state, whose value is 0.
            is_terminal = terminated or (truncated and not hp.bootstrap)
            v_next = 0 if is_terminal else agent.w @ phi_next

            delta = float(r + gamma * v_next - agent.w @ phi)
            d_log_pi = differentiate_log_policy(a - mean, sigma)
            agent.w += hp.critic_rate * delta * phi
            agent.theta += hp.actor_rate * I * delta * d_log_pi * phi
            if hp.discount_actor:
                I *= gamma

            phi = phi_next
            episode_return += r

        dqn.check_divergence(episode, "critic_rate or actor_rate", agent.w, agent.theta)
        state.record_episode(episode, episode_return)
        state.step = episode
        after_step(state)
    return agent


def differentiate_log_policy(noise: Parameter, sigma: float) -> Parameter:
    """Return d ln pi(a | s) / d mean, for `noise` = a - mean.

    The mean is theta . phi(s), so the result times phi(s) is the gradient with respect to theta.
    """
    return noise / sigma**2


class Agent:
    """The critic's weights w, the actor's weights theta, and the features that both use.

    The agent's actions have Pendulum's range of [-2, 2], which is mapped to the range of `env`.
    The same sigma and step sizes therefore suit any unit of action.
    """

    def __init__(self, hp: Hyperparameters, env: gymnasium.Env | PendulumEnv) -> None:
        self.hp = hp
        self.observation_space, self.action_space = validate_spaces(env, hp.kernels)
        feature_count = hp.kernels ** len(self.observation_space.low)
        self.w = np.zeros(feature_count, np.float32)
        self.theta = np.zeros(feature_count, np.float32)
        self.centres = np.linspace(-1, 1, hp.kernels, dtype=np.float32)  # on each axis
        self.kernel_std = hp.width * 2 / (hp.kernels - 1)  # width times their spacing

    def features(self, observations: Array) -> Features:
        """Return phi for one observation (inputs,), or for a batch (n, inputs)."""
        box, stretch = self.observation_space, self.hp.stretch
        x = ((observations - box.centre) / box.radius).T.astype(np.float32, order="C")  # in [-1, 1]
        # Put more kernels at Pendulum's low speeds, where the optimal torque changes sign.
        if stretch:
            x[-1] = np.arcsinh(stretch * x[-1]) / math.asinh(stretch)
        exponents = np.subtract.outer(self.centres, x) ** 2 * (-0.5 / self.kernel_std**2)
        # The lower bound prevents subnormal floats in the products, which are slow.
        activations = np.exp(np.maximum(exponents, -16))  # (kernels, inputs) or with an axis n
        others = np.ones((1, *x.shape[1:]), np.float32)
        for axis in range(len(x) - 1):
            others = (others[:, None] * activations[:, axis]).reshape(-1, *x.shape[1:])
        return Features(self.hp.peak * activations[:, -1], others)

    def __call__(self, observations: Array) -> Array:
        """Map (n, inputs) observations to the policy's (n,) mean actions, valid in `env`."""
        if (shape := np.shape(observations))[1:] != self.observation_space.low.shape:
            expected = f"(n, {len(self.observation_space.low)})"
            raise ValueError(f"expected observations of shape {expected}, got {shape}")
        return self.convert_actions(self.features(observations).dot(self.theta))

    def convert_actions(self, a: Parameter) -> Array:
        """Map the agent's (n,) actions, or one, to (n,) in the range and dtype of `env`."""
        box = self.action_space
        action = np.asarray(box.centre + box.radius * (a / Pendulum.MAX_TORQUE), box.low.dtype)
        return np.minimum(np.maximum(action, box.low), box.high)

    def compute_value(self, observations: Array) -> Array:
        """Map (n, inputs) observations to the critic's (n,) values."""
        return self.features(observations).dot(self.w)


class Features(NamedTuple):
    """The kernels^inputs features phi(s), stored as two factors. A batch has a column per state.

    A Gaussian in several inputs is the product of a Gaussian in the last one, such as Pendulum's
    speed, and a Gaussian in the others.
    """

    last: Array  # (kernels,) or (kernels, n)
    others: Array  # (kernels^(inputs - 1),) or (kernels^(inputs - 1), n)

    def vector(self) -> Array:
        """Return phi of a single state."""
        return np.dot(self.last[:, None], self.others[None]).ravel()

    def dot(self, weights: Array) -> Array:
        """Return `weights` . phi for each state of a batch, (n,)."""
        return (weights.reshape(len(self.last), -1) @ self.others * self.last).sum(axis=0)

    def sum_weighted(self, coefficients: Array) -> Array:
        """Return the sum over a batch of `coefficients` (n,) times phi."""
        return (self.last * coefficients.astype(np.float32) @ self.others.T).ravel()


BLOG_PEAK = 1 / (0.1 * math.sqrt(2 * math.pi))  # of a normal density with standard deviation 0.1


@dataclass
class Hyperparameters:
    """The options of `learn`, with the blog's values."""

    seed: Seed = 0
    """Seed of the random number generators."""
    episodes: Count = 2000
    """Number of episodes."""
    gamma: UnitInterval = 0.99
    """Discount factor per step."""
    critic_rate: Positive = 5e-3
    """Step size of the critic's weights w."""
    actor_rate: Positive = 1e-4
    """Step size of the actor's weights theta."""
    sigma_start: Annotated[float, 1e-3, 1e9] = 0.5
    """Standard deviation of the policy at the start of training, for actions in [-2, 2]."""
    sigma_end: Annotated[float, 1e-3, 1e9] = 0.1
    """Standard deviation of the policy at the end of training, for actions in [-2, 2]."""
    kernels: Annotated[int, 2, 150] = 15
    """Number of RBF centres on each axis of the observation."""
    width: Annotated[float, 0.1, 100] = 0.7
    """Standard deviation of an RBF, as a multiple of the distance between centres."""
    peak: Annotated[float, 1e-3, 1e3] = BLOG_PEAK
    """Value of an RBF at its centre."""
    stretch: Annotated[float, 0, 1e3] = 0.0
    """Concentration of the last axis's RBF centres at its midpoint; 0 spaces them evenly."""
    discount_actor: bool = False
    """Whether to scale the actor's step by I = gamma^t, as the blog's text does (one-step loop)."""
    bootstrap: bool = False
    """Whether to use v(s') at the time limit, instead of a terminal value of 0 (one-step loop)."""

    def __post_init__(self) -> None:
        dqn.validate_fields(self)

    def compute_sigma(self, progress_fraction: float) -> float:
        """Return the policy's standard deviation, at `progress_fraction` from 0 to 1."""
        return self.sigma_start + (self.sigma_end - self.sigma_start) * progress_fraction


@dataclass
class TrainingState:
    """Everything that a loop carries from one iteration to the next."""

    rng: np.random.Generator
    agent: Agent
    env: VectorPendulum | None = None  # None for `learn`, whose iterations are whole episodes
    history: dict[str, list[float]] = field(default_factory=lambda: {"episode": [], "return": []})
    step: int = 0  # the number of completed iterations

    def record_episode(self, episode: int, episode_return: float) -> None:
        """Append the number and the return of a completed episode to the history."""
        self.history["episode"].append(episode)
        self.history["return"].append(episode_return)


Callback = Callable[[TrainingState], None]


class Box:
    """The bounds `low` and `high` of a vector, as in Gymnasium's space of that name."""

    def __init__(self, low: Array, high: Array) -> None:
        self.low = low
        self.high = high
        self.centre = high / 2 + low / 2
        self.radius = high / 2 - low / 2


class PendulumEnv:
    """One `Pendulum` with Gymnasium's interface, so that the blog's preset needs only NumPy."""

    MAX_OBSERVATION = np.array([1, 1, Pendulum.MAX_SPEED])
    MAX_ACTION = np.array([Pendulum.MAX_TORQUE], np.float32)
    observation_space = Box(-MAX_OBSERVATION, MAX_OBSERVATION)
    action_space = Box(-MAX_ACTION, MAX_ACTION)

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def reset(self, seed: int | None = None) -> tuple[Array, dict[str, object]]:
        """Start an episode in a state from `rng`, and return its observation. Ignore `seed`."""
        self.state = Pendulum.sample_initial_states(self.rng, 1)[0]
        self.episode_step = 0
        return Pendulum.observe(self.state), {}

    def step(self, action: Array) -> tuple[Array, Array, bool, bool, dict[str, object]]:
        """Apply a (1,) torque in Nm. Return s', the reward, terminated, truncated and an info."""
        self.state, reward = Pendulum.step(self.state, action.item())
        self.episode_step += 1
        truncated = self.episode_step == Pendulum.HORIZON
        return Pendulum.observe(self.state), reward, False, truncated, {}


# The batched loop


def learn_batched(config: Config, after_step: Callback, state: TrainingState) -> Agent:
    """Train `state.agent` on parallel pendulums, with an update after each rollout, and return it.

    `state.step` counts updates, and `after_step(state)` is called after each.
    """
    agent, rng, env, gamma = state.agent, state.rng, state.env, config.gamma
    assert env is not None

    for update in range(state.step + 1, config.step_count + 1):
        progress_fraction = (update - 1) / config.step_count
        sigma = config.compute_sigma(progress_fraction)
        rollout = []
        for noise in rng.normal(0, sigma, (config.rollout_length, config.env_count)):
            s = Pendulum.observe(env.state)
            mean = agent.features(s).dot(agent.theta)
            s_next, r, truncated = env.step(mean + noise, state.record_episode)
            rollout.append((s, mean, noise, s_next, r, truncated))
        s, mean, noise, s_next, r, truncated = map(np.concatenate, zip(*rollout, strict=True))

        phi = agent.features(s)
        delta = r + gamma * agent.compute_value(s_next) - phi.dot(agent.w)
        advantage = compute_gae(delta, truncated, config.env_count, gamma * config.trace)
        d_log_pi = differentiate_log_policy(compute_applied_noise(mean, noise), sigma)
        critic_coefficients = config.critic_rate * advantage
        actor_coefficients = config.actor_rate * advantage * d_log_pi
        # Penalise means far beyond the torque limit, where clipping makes the gradient 0.
        excess = mean - saturate(mean, 1.3 * Pendulum.MAX_TORQUE)
        actor_coefficients -= config.limit_penalty * excess

        # Divide sample i's update by the sum over j of phi_i . phi_j, a row of the Gram matrix.
        # Otherwise the updates of the many similar samples near upright add up and diverge.
        gram_row_sums = phi.dot(phi.sum_weighted(np.ones(len(s))))
        rate = config.final_rate**progress_fraction / gram_row_sums
        w_change = phi.sum_weighted(rate * critic_coefficients)
        theta_change = phi.sum_weighted(rate * actor_coefficients)
        # By symmetry, the mirrored state has the same value and the opposite torque.
        agent.w += (w_change + mirror_weights(w_change, config.kernels)) / 2
        agent.theta += (theta_change - mirror_weights(theta_change, config.kernels)) / 2

        dqn.check_divergence(update, "critic_rate or actor_rate", agent.w, agent.theta)
        state.step = update
        after_step(state)
    return agent


def compute_gae(delta: Array, truncated: Array, env_count: int, decay: float) -> Array:
    """Return generalised advantage estimates: each TD error plus the later ones of its episode.

    `delta`, `truncated` and the result are (steps * env_count,), ordered by step. A TD error that
    is k steps later has the weight decay^k, where `decay` is gamma * lambda.
    """
    advantage = delta.reshape(-1, env_count).copy()
    weight = decay * ~truncated.reshape(-1, env_count)
    for t in reversed(range(len(advantage) - 1)):
        advantage[t] += weight[t] * advantage[t + 1]
    return advantage.ravel()


def compute_applied_noise(mean: Array, noise: Array) -> Array:
    """Return half the difference of the clipped torques at mean +- `noise`. All are (n,) in Nm.

    Without clipping, that is `noise`. It is odd in `noise`, so its expectation is 0. The simpler
    clip(mean + noise) - mean is biased, and makes the actor diverge.
    """
    limit = Pendulum.MAX_TORQUE
    return (saturate(mean + noise, limit) - saturate(mean - noise, limit)) / 2


def mirror_weights(weights: Array, kernels: int) -> Array:
    """Return the (kernels^3,) `weights` with the speed and sin axes reversed."""
    return weights.reshape(kernels, kernels, kernels)[::-1, :, ::-1].ravel()


class VectorPendulum:
    """n pendulums whose episodes are staggered, so that a batch covers all phases of an episode."""

    def __init__(self, n: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.state = Pendulum.sample_initial_states(rng, n)
        self.episode_step = np.arange(n) * Pendulum.HORIZON // n
        self.episode_return = np.zeros(n)
        self.is_full_length = self.episode_step == 0  # Staggering shortens the first episodes.
        self.episode_count = 0

    def step(
        self, torque: Array, record_episode: Callable[[int, float], None]
    ) -> tuple[Array, Array, Array]:
        """Apply (n,) torques in Nm. Return s' (n, 3), the rewards (n,) and a truncation mask (n,).

        `record_episode` receives the number and the return of each full-length episode that ends.
        """
        self.state, reward = Pendulum.step(self.state, torque)
        s_next = Pendulum.observe(self.state)  # before any reset, since a time limit bootstraps
        self.episode_return += reward
        self.episode_step += 1
        truncated = self.episode_step == Pendulum.HORIZON
        for index in np.flatnonzero(truncated):
            self.episode_count += 1
            if self.is_full_length[index]:
                record_episode(self.episode_count, float(self.episode_return[index]))
            self.state[index] = Pendulum.sample_initial_states(self.rng, 1)
            self.episode_step[index] = 0
            self.episode_return[index] = 0
            self.is_full_length[index] = True
        return s_next, reward, truncated


# Training on Pendulum with either loop


def train(
    config: Config, after_step: Callback = lambda state: None, state: TrainingState | None = None
) -> Agent:
    """Run the loop that `config` selects, and return the agent. The rest is as in `learn`."""
    state = state or create_training_state(config)
    if config.loop == "batched":
        return learn_batched(config, after_step, state)
    return learn(PendulumEnv(state.rng), config, after_step, state)


def create_training_state(config: Config) -> TrainingState:
    """Return the state before the first iteration of `config.loop`, with zero weights."""
    dqn.retain_freed_memory()
    rng = np.random.default_rng(config.seed)
    env = VectorPendulum(config.env_count, rng) if config.loop == "batched" else None
    return TrainingState(rng, Agent(config, PendulumEnv(rng)), env)


PRESETS: dict[str, dict[str, object]] = {
    "default": dict(loop="batched", width=0.75, peak=1.0, stretch=4.5),
    "blog": dict(loop="one-step"),
}
BATCHED_VALUES = dict(gamma=0.999, critic_rate=0.9, actor_rate=1.6, sigma_start=2.2, sigma_end=1.0)
UNUSED_OPTIONS = {  # by loop
    "batched": ("discount_actor", "bootstrap"),
    "one-step": ("envs", "updates", "trace", "final_rate", "limit_penalty"),
}


@dataclass(init=False)
class Config(Hyperparameters):
    """The options of `train`. Keyword arguments override the values of the preset and the loop."""

    preset: Annotated[str, tuple(PRESETS)] = "default"
    """Features and loop: "default" is tuned for the batched loop, and "blog" is the blog's."""
    loop: Annotated[str, tuple(UNUSED_OPTIONS)] = "batched"
    """Training loop, "batched" or "one-step", which sets the default rates, gamma and sigma."""
    envs: Count = 40
    """Batched loop: number of parallel pendulums."""
    updates: Count = 625
    """Batched loop: maximum number of updates; more episodes make each rollout longer."""
    trace: UnitInterval = 0.75
    """Batched loop: lambda of the generalised advantage estimate."""
    final_rate: UnitInterval = 0.1
    """Batched loop: final step sizes, as a fraction of the initial ones."""
    limit_penalty: UnitInterval = 0.5
    """Batched loop: weight of the penalty on mean torques far beyond the limit."""
    # The preset and loop that supplied the defaults, which `dataclasses.replace` passes on.
    origin: str = field(default="", compare=False, repr=False)

    def __init__(self, preset: str = "default", **options: object) -> None:
        dqn.validate_option_names(Config, options)
        self.preset = dqn.validate_choice("preset", preset, PRESETS)
        vars(self).update(PRESETS[preset] | options)
        dqn.validate_fields(self)
        scale = (BLOG_PEAK / self.peak) ** 2  # A one-step update is proportional to peak^2.
        rates = dict(critic_rate=scale * self.critic_rate, actor_rate=scale * self.actor_rate)
        loop_values = BATCHED_VALUES if self.loop == "batched" else rates
        vars(self).update({name: loop_values[name] for name in loop_values.keys() - options.keys()})
        if self.origin not in ("", origin := f"{self.preset} {self.loop}"):
            raise ValueError("replace cannot change preset or loop; create a new Config")
        self.origin = origin
        for name in UNUSED_OPTIONS[self.loop]:
            if getattr(self, name) != getattr(Config, name):
                raise ValueError(f"{name} would have no effect with loop={self.loop!r}")

    @property
    def env_count(self) -> int:
        """The number of parallel pendulums in the batched loop."""
        return min(self.envs, self.episodes)

    @property
    def rollout_length(self) -> int:
        """The number of actions that each pendulum takes between batched updates."""
        return math.ceil(self.episodes * Pendulum.HORIZON / (self.env_count * self.updates))

    @property
    def step_count(self) -> int:
        """The number of iterations of the loop: episodes, or batched updates."""
        if self.loop == "one-step":
            return self.episodes
        return math.ceil(self.episodes * Pendulum.HORIZON / (self.env_count * self.rollout_length))


# Validation


def validate_spaces(env: gymnasium.Env | PendulumEnv, kernels: int) -> tuple[Box, Box]:
    """Return the bounds of `env`'s observations and actions, or raise ValueError."""
    boxes = []
    for name, space in ("observation", env.observation_space), ("action", env.action_space):
        low, high = getattr(space, "low", np.nan), getattr(space, "high", np.nan)
        if np.ndim(low) != 1 or not np.all((low > -1e30) & (low < high) & (high < 1e30)):
            advice = "use a single environment, and set finite bounds with a Transform wrapper"
            advice += ". For Discrete actions, use dqn.learn"
            raise ValueError(f"the {name} space must be a bounded 1-D Box, got {space}; {advice}")
        boxes.append(Box(np.asarray(low), np.asarray(high)))
    observations, actions = boxes
    if len(actions.low) != 1:
        raise ValueError(f"the action space must have shape (1,), got {env.action_space}")
    if kernels ** len(observations.low) > 150**3:
        cause = f"{kernels}^{len(observations.low)} features are too many"
        raise ValueError(f"{cause}; reduce kernels, or the length of the observation")
    return observations, actions


def validate_step(a: float, s: Array, r: float) -> float:
    """Return the reward `r`, or raise ValueError if a finite action `a` gave NaN or infinity."""
    if math.isfinite(a) and not math.isfinite(r + sum(map(float, s))):
        raise ValueError(f"env returned observation {s} and reward {r}; both must be finite")
    return r


# The optional packages. Nothing above this line depends on them.


def __getattr__(name: str) -> object:
    """Import `actor_critic.load`, which reads the policy of a run directory, on first use."""
    if name == "load":
        return partial(import_module("experiment.runs").load_policy, "actor_critic")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if __name__ == "__main__":
    from experiment.console import run_script

    run_script("actor_critic", __file__)
