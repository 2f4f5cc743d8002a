"""Deep Q-learning (DQN), and the swing-up of a double pendulum with it.

A network Q is fitted to the Bellman equation, on transitions (s, a, r, s') from a replay buffer:

    target   y = r + gamma * discount * max over a' of Q_target(s', a')
    loss     L = mean((Q(s, a) - y)^2)

Q_target is a delayed copy of Q. `discount` comes from the environment with each transition. Like
1 - terminated, it is 0 if s' is terminal and otherwise 1, but a task may lower it as a penalty.

`learn` is Algorithm 1 of Vincent and Belousov, "Deep Reinforcement Learning for Pendubot". It takes
a Gymnasium environment or an `Environment`, and needs only this file and NumPy. `python dqn.py`
applies it to the swing-up of a double pendulum, which the `swingup` package defines.
"""

from __future__ import annotations

import os

if __name__ == "__main__":  # Small matrices are fastest on one thread. NumPy reads this on import.
    for library in "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        os.environ.setdefault(library, "1")

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib import import_module
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Annotated, NamedTuple, Protocol, cast, get_args, get_type_hints

import numpy as np

if TYPE_CHECKING:
    import gymnasium

Array = np.ndarray


def learn(
    env: Environment | gymnasium.Env | gymnasium.vector.VectorEnv,
    hp: Hyperparameters,
    target: Callable[[MLP, MLP, Batch, float], Array] | None = None,
    network: NetworkFactory | None = None,
    after_epoch: Callable[[MLP], None] = lambda Q: None,
    after_step: Callable[[TrainingState], None] = lambda state: None,
    state: TrainingState | None = None,
    loss: Loss | None = None,
    update_target: Callable[[MLP, MLP], None] | None = None,
) -> MLP:
    """Train and return Q, which maps (n, inputs) observations to (n, actions) values.

    env            n parallel episodes, or one. Each step advances all, and stores n transitions.
    hp             The hyperparameters.

    Four parts can be replaced, by functions with the signatures of their defaults:

    target         The targets y. Default: `td_target`.
    loss           The loss of each TD error. Default: `compute_squared_loss`.
    update_target  The update of Q_target, in place. Default: `copy_weights`.
    network        The constructor of Q. Default: `MLP.initialise`.

    after_epoch    Called with Q after each epoch.
    after_step     Called after each step with the `TrainingState`, which has the latest loss,
                   mean Q and epsilon.
    state          A state from `after_step` to resume from, in place. The caller restores `env`.

    The numbers in the comments are the lines of the paper's Algorithm 1, listed in docs/guide.md.
    """
    target = target or td_target
    loss = loss or compute_squared_loss
    update_target = update_target or copy_weights
    validate_fields(hp)  # again, since the caller may have assigned to a field
    env = adapt_environment(env, hp.seed)
    if state is None:
        validate_update_schedule(hp, len(env.observation))
        state = create_training_state(env, hp, network or MLP.initialise)  # 1
    Q, Q_target, replay, rng = state.Q, state.Q_target, state.replay, state.rng

    for step in range(state.step + 1, hp.step_count + 1):  # 2-7, 23: all epochs in one loop
        s = np.array(env.observation)  # 11: a copy, since env.step may overwrite it
        state.epsilon = hp.compute_epsilon(step)
        a = select_epsilon_greedy_actions(Q(s), state.epsilon, rng)  # 8
        s_next, r, discount = env.step(a.copy())  # 9, 12-15: a copy, for the same reason
        replay.add(Batch(s, a, r, discount, s_next))  # 10

        if step % hp.update_every == 0 and replay.transition_count >= hp.initial_samples:  # 16
            batch = replay.sample(hp.batch, rng)  # 17
            y = target(Q, Q_target, batch, hp.gamma)
            gradient, state.loss, state.mean_q = compute_loss_gradient(Q, batch, y, loss)
            Q.theta -= state.adam.step(gradient, hp.compute_learning_rate(step))  # 18
            check_divergence(step, "learning_rate", Q.theta, state.adam.v)
        if step % hp.target_every == 0:  # 20
            update_target(Q, Q_target)  # 21

        state.step = step
        if step % hp.epoch_steps == 0:  # 24
            after_epoch(Q)
        after_step(state)
    return Q  # 26


def td_target(Q: MLP, Q_target: MLP, batch: Batch, gamma: float) -> Array:
    """Return the (batch_size,) temporal-difference (TD) targets y. Double DQN also uses `Q`."""
    v_next = Q_target(batch.s_next).max(axis=1)
    return batch.r + gamma * batch.discount * v_next


def compute_squared_loss(error: Array) -> tuple[Array, Array]:
    """Return the loss of each of the (batch_size,) errors Q(s, a) - y, and its derivative."""
    return error**2, 2 * error


Loss = Callable[[Array], tuple[Array, Array]]


def compute_loss_gradient(Q: MLP, batch: Batch, y: Array, loss: Loss) -> tuple[Array, float, float]:
    """Return dL/dtheta with the (batch_size,) targets `y` held fixed, then L and mean Q(s, a)."""
    batch_size = len(y)
    rows = np.arange(batch_size)
    q, layer_inputs = Q.forward(batch.s)
    q_taken = q[rows, batch.a]
    losses, d_losses = loss(q_taken - y)
    d_q = np.zeros_like(q)  # dL/dq, which is 0 for the actions that were not taken
    d_q[rows, batch.a] = d_losses / batch_size
    gradient = Q.backward(layer_inputs, d_q)
    return gradient, float(losses.sum()) / batch_size, float(q_taken.sum()) / batch_size


def copy_weights(Q: MLP, Q_target: MLP) -> None:
    """Set the weights of `Q_target` to those of `Q`."""
    Q_target.theta = Q.theta.copy()


def select_epsilon_greedy_actions(q: Array, epsilon: float, rng: np.random.Generator) -> Array:
    """Map (n, actions) values `q` to (n,) actions: random with probability `epsilon`, else best."""
    n, action_count = q.shape
    is_exploring = rng.random(n) < epsilon
    random_actions = rng.integers(action_count, size=n)
    return np.where(is_exploring, random_actions, q.argmax(axis=1))


class Environment(Protocol):
    """The interface that `learn` needs: n episodes that run in parallel."""

    actions: int  # the number of discrete actions
    observation: Array  # (n, inputs), the current observation of each episode

    def step(self, actions: Array) -> tuple[Array, Array, Array]:
        """Apply (n,) action indices. Return s' (n, inputs), the rewards (n,) and discounts (n,).

        If an episode ends, return its final s', and put the first observation of the next episode
        in `self.observation`. The discount is 0 only at a terminal state. A time limit does not
        change it, because s' still has a value.
        """


# Types of options, as Annotated[type, minimum, maximum]. `validate_fields` enforces the limits.
Count = Annotated[int, 1, 10**9]
UnitInterval = Annotated[float, 0, 1]
Positive = Annotated[float, 1e-12, 1e30]
Seed = Annotated[int, 0, 2**63]


@dataclass
class Hyperparameters:
    """The options of `learn`. Each field is also a flag of `python dqn.py`.

    That command takes its default values from swingup/config.py.
    """

    seed: Seed = 0
    """Seed of the random number generators."""
    gamma: UnitInterval = 0.99
    """Discount factor per step."""
    epochs: Annotated[int, 1, 10_000] = 10
    """Number of epochs."""
    epoch_steps: Count = 1000
    """Number of steps per epoch."""
    buffer: Count = 100_000
    """Capacity of the replay buffer, in transitions."""
    initial_samples: Count = 500
    """Number of transitions to collect before the first gradient update."""
    batch: Count = 128
    """Number of transitions per gradient update."""
    update_every: Count = 1
    """Number of steps between gradient updates."""
    target_every: Count = 50
    """Number of steps between copies of Q to the target network."""
    epsilon_end: UnitInterval = 0.05
    """Final probability of a random action."""
    epsilon_steps: Count = 2000
    """Number of steps over which epsilon decreases from 1 to epsilon_end."""
    learning_rate: Positive = 1e-3
    """Initial step size of Adam."""
    final_rate: UnitInterval = 1.0
    """Final step size of Adam, as a fraction of learning_rate."""
    width: Annotated[int, 1, 100_000] = 64
    """Number of units per hidden layer."""
    depth: Annotated[int, 1, 100] = 2
    """Number of hidden layers."""

    def __post_init__(self) -> None:
        validate_fields(self)

    @property
    def step_count(self) -> int:
        """The number of steps in all epochs."""
        return self.epochs * self.epoch_steps

    def compute_epsilon(self, step: int) -> float:
        """Return the probability of a random action at `step`. It decreases linearly."""
        return 1 - (1 - self.epsilon_end) * min(step / self.epsilon_steps, 1)

    def compute_learning_rate(self, step: int) -> float:
        """Return Adam's step size at `step`, which counts from 1. It decreases linearly."""
        return self.learning_rate * (1 - (1 - self.final_rate) * (step - 1) / self.step_count)


@dataclass
class TrainingState:
    """Everything that `learn` carries from one step to the next, apart from the environment."""

    rng: np.random.Generator
    Q: MLP
    Q_target: MLP
    adam: Adam
    replay: ReplayBuffer
    step: int = 0  # the number of completed steps
    epsilon: float = 1.0  # of the latest step
    loss: float = np.nan  # of the latest batch; NaN before the first update
    mean_q: float = np.nan  # the mean Q(s, a) of that batch


def create_training_state(
    env: Environment, hp: Hyperparameters, network: NetworkFactory
) -> TrainingState:
    """Return the state before step 1: a new Q from `network`, its copy, and an empty buffer."""
    if len(shape := np.shape(env.observation)) != 2:
        raise ValueError(f"env.observation must have shape (n, inputs), got {shape}")
    input_count = shape[1]
    retain_freed_memory()
    rng = np.random.default_rng(hp.seed)
    Q = network([input_count, *[hp.width] * hp.depth, env.actions], rng)
    replay = ReplayBuffer(hp.buffer, input_count)
    return TrainingState(rng, Q, Q_target=Q.copy(), adam=Adam(Q.theta), replay=replay)


# The replay buffer


class Batch(NamedTuple):
    """n transitions, one per row."""

    s: Array  # (n, inputs), observations
    a: Array  # (n,), action indices
    r: Array  # (n,), rewards
    discount: Array  # (n,), from 0 to 1; multiplies gamma, and is 0 if s_next is terminal
    s_next: Array  # (n, inputs), observations after the action


class ReplayBuffer:
    """A ring buffer of the latest `capacity` transitions. An observation is (input_count,)."""

    def __init__(self, capacity: int, input_count: int) -> None:
        self.capacity = capacity
        self.transition_count = 0  # includes transitions that have been overwritten
        self.transitions = Batch(
            s=np.zeros((capacity, input_count), np.float32),
            a=np.zeros(capacity, np.int32),
            r=np.zeros(capacity, np.float32),
            discount=np.zeros(capacity, np.float32),
            s_next=np.zeros((capacity, input_count), np.float32),
        )

    def add(self, batch: Batch) -> None:
        """Store the transitions of `batch`. If the buffer is full, they overwrite the oldest."""
        n = len(batch.s)
        rows = (self.transition_count + np.arange(n)) % self.capacity
        validate_transitions(batch, self.transitions.s.shape[1])
        for column, values in zip(self.transitions, batch, strict=True):
            column[rows] = values
        self.transition_count += n

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        """Return `batch_size` stored transitions, drawn uniformly with replacement."""
        rows = rng.integers(min(self.transition_count, self.capacity), size=batch_size)
        return Batch(*(column.take(rows, axis=0) for column in self.transitions))


# The network and its optimiser


@dataclass(eq=False)
class MLP:
    """A multilayer perceptron: x @ w + b in each layer, with a ReLU between layers."""

    sizes: Sequence[int]  # the number of inputs, of units in each hidden layer, and of outputs
    theta: Array  # all parameters in one flat vector: w1, b1, w2, b2, ...

    @classmethod
    def initialise(cls, sizes: Sequence[int], rng: np.random.Generator) -> MLP:
        """Return a network with layer `sizes`, weights of variance 1 / fan_in, and zero biases."""
        parameters = []
        for fan_in, fan_out in pairwise(sizes):
            parameters.append(rng.normal(size=fan_in * fan_out) / np.sqrt(fan_in))
            parameters.append(np.zeros(fan_out))
        return cls(sizes, np.concatenate(parameters, dtype=np.float32))

    def copy(self) -> MLP:
        """Return a network with its own copy of theta."""
        return replace(self, theta=self.theta.copy())

    def get_layers(self) -> list[tuple[Array, Array]]:
        """Return each layer's w (fan_in, fan_out) and b (fan_out,), as views of theta."""
        layers = []
        start = 0
        for fan_in, fan_out in pairwise(self.sizes):
            end = start + fan_in * fan_out
            w = self.theta[start:end].reshape(fan_in, fan_out)
            b = self.theta[end : end + fan_out]
            layers.append((w, b))
            start = end + fan_out
        return layers

    def __call__(self, x: Array) -> Array:
        """Map (n, inputs) to (n, outputs)."""
        output, _ = self.forward(x)
        return output

    def forward(self, x: Array) -> tuple[Array, list[Array]]:
        """Map `x` (n, inputs) to the output (n, outputs) and each layer's input, for `backward`."""
        x = np.asarray(x, self.theta.dtype)
        layer_inputs = []
        for index, (w, b) in enumerate(self.get_layers()):
            if index > 0:
                x = relu(x)
            layer_inputs.append(x)
            x = x @ w
            x += b
        return x, layer_inputs

    def backward(self, layer_inputs: list[Array], d_output: Array) -> Array:
        """Backpropagate `d_output` = dL/doutput (n, outputs) to dL/dtheta, shaped like theta.

        `layer_inputs` comes from `forward`. Each variable d_v is the derivative dL/dv.
        """
        gradients: list[Array] = []
        for index, (w, _) in reversed(list(enumerate(self.get_layers()))):
            x = layer_inputs[index]
            d_w = x.T @ d_output
            d_b = d_output.sum(axis=0)
            gradients = [d_w.ravel(), d_b, *gradients]
            if index > 0:  # Continue to the previous layer's output: through w, then the ReLU.
                d_output = d_output @ w.T
                d_output *= x > 0
        return np.concatenate(gradients)


NetworkFactory = Callable[[list[int], np.random.Generator], MLP]  # (layer sizes, rng) -> Q


def relu(x: Array) -> Array:
    """Overwrite `x` (n, units) with max(x, 0), and return it."""
    zeros = np.zeros(x.shape[-1], x.dtype)  # np.maximum is faster with a row than with a scalar.
    return np.maximum(x, zeros, out=x)


class Adam:
    """Kingma and Ba's optimiser, for a parameter vector shaped like `theta`."""

    BETA1 = 0.9
    BETA2 = 0.999
    EPSILON = 1e-8

    def __init__(self, theta: Array) -> None:
        self.m = np.zeros_like(theta)  # moving average of the gradient
        self.v = np.zeros_like(theta)  # moving average of the squared gradient
        self.t = 0  # the number of updates

    def step(self, gradient: Array, learning_rate: float) -> Array:
        """Update the moments with `gradient`, and return the vector to subtract from theta."""
        self.t += 1
        self.m = self.BETA1 * self.m + (1 - self.BETA1) * gradient
        self.v = self.BETA2 * self.v + (1 - self.BETA2) * gradient**2
        m_hat = self.m / (1 - self.BETA1**self.t)  # Correct the bias from starting at 0.
        v_hat = self.v / (1 - self.BETA2**self.t)

        # Where the gradient stays 0, the moments would decay to subnormal floats, which are slow.
        if self.t % 100 == 0:
            self.m[abs(self.m) < 1e-25] = 0
            self.v[self.v < 1e-25] = 0
        return learning_rate * m_hat / (np.sqrt(v_hat) + self.EPSILON)


# Gymnasium. The algorithm ends above this line.


def adapt_environment(env: object, seed: int) -> Environment:
    """Return `env` as an `Environment`. A Gymnasium environment is reset with `seed`."""
    if not hasattr(env, "unwrapped"):  # This test avoids an import of the optional package.
        return cast(Environment, env)
    import gymnasium

    if isinstance(env, gymnasium.vector.VectorEnv):
        return VectorEnvAdapter(env, seed)
    return EnvAdapter(cast(gymnasium.Env, env), seed)


class EnvAdapter:
    """A single Gymnasium environment as an `Environment` with n = 1."""

    def __init__(self, env: gymnasium.Env, seed: int) -> None:
        self.env = env
        self.space = env.observation_space
        self.first_action, self.actions = get_action_range(env.action_space)
        self.observation = flatten_observations(self.space, [env.reset(seed=seed)[0]])

    def step(self, actions: Array) -> tuple[Array, Array, Array]:
        """As `Environment.step`."""
        observation, r, terminated, truncated, _ = self.env.step(self.first_action + actions.item())
        s_next = self.observation = flatten_observations(self.space, [observation])
        if terminated or truncated:
            self.observation = flatten_observations(self.space, [self.env.reset()[0]])
        return s_next, np.array([r]), np.array([not terminated])


class VectorEnvAdapter:
    """A Gymnasium vector environment as an `Environment`, in any of its three autoreset modes.

    NextStep  After an episode ends, the next step only resets it. That is not a transition, so
              the episode is omitted from that step's arrays.
    SameStep  The step returns the new episode's observation, and the final one is in `info`.
    Disabled  The caller resets the episode.
    """

    def __init__(self, env: gymnasium.vector.VectorEnv, seed: int) -> None:
        self.env = env
        self.space = env.single_observation_space
        self.first_action, self.actions = get_action_range(env.single_action_space)
        # The attribute takes priority, because vector environments can share one metadata dict.
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self.mode = mode.value if mode else "NextStep"
        self.is_running = np.ones(env.num_envs, dtype=bool)
        self.observation = self.flatten(env.reset(seed=seed)[0])

    def step(self, actions: Array) -> tuple[Array, Array, Array]:
        """As `Environment.step`."""
        was_running = self.is_running
        all_actions = np.full(self.env.num_envs, self.first_action)
        all_actions[was_running] += actions
        observations, r, terminated, truncated, info = self.env.step(all_actions)
        s_next = self.flatten(observations)
        discount = ~terminated
        has_ended = terminated | truncated
        if self.mode == "NextStep":
            self.is_running = ~has_ended
        self.observation = s_next[self.is_running]
        if self.mode == "SameStep" and has_ended.any():
            s_next[has_ended] = flatten_observations(self.space, [*info["final_obs"][has_ended]])
        if self.mode == "Disabled" and has_ended.any():
            self.observation = self.flatten(self.env.reset(options={"reset_mask": has_ended})[0])
        return s_next[was_running], r[was_running], discount[was_running]

    def flatten(self, batch: object) -> Array:
        """Return the environment's `batch` of observations as a new (n, inputs) array."""
        from gymnasium.vector.utils import iterate

        rows = batch if isinstance(batch, Array) else [*iterate(self.env.observation_space, batch)]
        return flatten_observations(self.space, rows)


def flatten_observations(space: gymnasium.Space, observations: Collection[object]) -> Array:
    """Return n `observations` of `space` as a new (n, inputs) array. A Discrete becomes one-hot."""
    import gymnasium

    if not isinstance(space, gymnasium.spaces.Box):
        observations = [gymnasium.spaces.flatten(space, item) for item in observations]
    return np.array(observations, np.float32).reshape(len(observations), -1)


def get_action_range(space: gymnasium.Space) -> tuple[int, int]:
    """Return the first action of a Discrete `space`, and their number. Else raise ValueError."""
    import gymnasium

    if not isinstance(space, gymnasium.spaces.Discrete):
        advice = "for a Box, wrap each single env in gymnasium.wrappers.DiscretizeAction(env, 9)"
        advice += "; for any other, a gymnasium.ActionWrapper that maps an index to the action"
        raise ValueError(f"DQN needs a Discrete action space, got {space}; {advice}")
    return int(space.start), int(space.n)


# Validation and memory


def check_divergence(step: int, rate_name: str, *arrays: Array) -> None:
    """Raise FloatingPointError, naming `step` and the option `rate_name`, on NaN or infinity."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise FloatingPointError(f"training diverged in iteration {step}; reduce {rate_name}")


def validate_transitions(batch: Batch, input_count: int) -> None:
    """Raise ValueError, with the array's name, unless `batch` has valid shapes and values."""
    n = len(batch.s)
    for name, values, shape, minimum, maximum in (
        ("observation", batch.s, (n, input_count), -1e18, 1e18),
        ("next observation", batch.s_next, (n, input_count), -1e18, 1e18),
        ("reward", batch.r, (n,), -1e18, 1e18),
        ("discount", batch.discount, (n,), 0, 1 + 1e-6),
    ):
        values = np.asarray(values)
        if values.shape != shape:  # NumPy would broadcast it without an error.
            raise ValueError(f"the {name} must have shape {shape}, got {values.shape}")
        is_valid = (minimum <= values) & (values <= maximum)  # False for NaN
        if not is_valid.all():
            value = values[~is_valid][0]
            raise ValueError(f"env returned {name} {value}, outside [{minimum:g}, {maximum:g}]")


def validate_update_schedule(hp: Hyperparameters, env_count: int) -> None:
    """Raise ValueError if `hp` never updates Q, or Q_target, with `env_count` episodes."""
    last_update_step = hp.step_count - hp.step_count % hp.update_every
    if last_update_step * env_count < hp.initial_samples:
        options = f"update_every={hp.update_every} and initial_samples={hp.initial_samples}"
        raise ValueError(f"with {options}, Q would never be updated in {hp.step_count} steps")
    if hp.target_every >= hp.step_count:
        raise ValueError(f"target_every={hp.target_every} must be below the {hp.step_count} steps")


def validate_fields(options: object) -> None:
    """Raise ValueError unless each field of the dataclass `options` matches its annotation.

    Numbers are converted to the annotated type, so an int field accepts 1e3.
    """
    for name, annotation in get_type_hints(type(options), include_extras=True).items():
        has_limits = hasattr(annotation, "__metadata__")  # of Annotated
        field_type, *limits = get_args(annotation) if has_limits else [annotation]
        value = getattr(options, name)
        if field_type in (int, float):
            value = validate_number(name, value, field_type, *limits)
        elif field_type is bool and not isinstance(value, bool):
            raise ValueError(f"{name} must be true or false, got {value!r}")
        elif limits:
            validate_choice(name, value, *limits)
        setattr(options, name, value)


def validate_option_names(options_class: type, names: Iterable[str]) -> None:
    """Raise ValueError unless all `names` are fields of the dataclass `options_class`."""
    for name in set(names) - {field.name for field in fields(options_class)}:
        raise ValueError(f"unknown option {name!r}; CHANGELOG.md lists the removed options")


def validate_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value`, or raise ValueError if it is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def validate_number(
    name: str, value: object, number_type: type, minimum: float = -1e300, maximum: float = 1e300
) -> float:
    """Return `value` as `number_type` (int or float), or raise ValueError if it is out of range."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    number = cast(float, value) if is_number else np.nan
    if not minimum <= number <= maximum or (number_type is int and number % 1 != 0):
        expected = "an integer" if number_type is int else "a number"
        raise ValueError(f"{name} must be {expected} in [{minimum:g}, {maximum:g}], got {value!r}")
    return number_type(number)


def retain_freed_memory() -> None:
    """Stop glibc's malloc from returning each step's temporary arrays to the operating system.

    Freeing a 30 MB block raises its dynamic M_MMAP_THRESHOLD and M_TRIM_THRESHOLD. Later arrays
    then reuse heap memory without page faults, which otherwise slow a step by about 50%.
    """
    np.empty(30_000_000, np.uint8)


# The optional packages. Nothing above this line depends on them.


def __getattr__(name: str) -> object:
    """Import `dqn.Config`, `dqn.train`, `dqn.load` and the other swing-up names on first use."""
    if name in ("Config", "train", "observe", "action_levels"):
        return getattr(import_module("swingup"), name)
    if name == "load":
        return partial(import_module("experiment.runs").load_policy, "dqn")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if __name__ == "__main__":
    from experiment.console import run_script

    run_script("dqn", __file__)
