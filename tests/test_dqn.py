"""Algorithm 1, on small environments with known values."""

import re
from copy import deepcopy

import numpy as np
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose

import dqn
from dqn import Batch, Hyperparameters
from swingup.config import resolve_config


class Corridor:
    """Three cells. Moving right from the last has reward 10 and is terminal. Others have -1."""

    actions = 2

    def __init__(self, n=8):
        self.observation = np.eye(3)[[0] * n]

    def step(self, actions):
        cell = np.maximum(self.observation.argmax(axis=1) + 2 * actions - 1, 0)
        is_terminal = cell == 3
        s_next = np.eye(3)[np.minimum(cell, 2)]
        self.observation[:] = np.where(is_terminal[:, None], np.eye(3)[0], s_next)  # in place
        return s_next, np.where(is_terminal, 10.0, -1.0), 1.0 - is_terminal


def record_updates(hp):
    """Return the weights of Q and Q_target, and the batch, at each update."""
    calls = []

    def target(Q, Q_target, batch, gamma):
        calls.append((Q.theta.copy(), Q_target.theta.copy(), batch))
        return dqn.td_target(Q, Q_target, batch, gamma)

    dqn.learn(Corridor(), hp, target)
    return calls


def test_learn_converges_to_the_true_values():
    Q = dqn.learn(Corridor(), Hyperparameters(gamma=0.9, epochs=3, epoch_steps=1000))
    assert_allclose(Q(np.eye(3)), [[4.58, 6.2], [4.58, 8], [6.2, 10]], atol=0.05)


def test_td_target_bootstraps_from_the_target_network_unless_terminal():
    batch = Batch(None, None, np.full(3, -1.0), np.array([1, 0, 0.5]), np.ones((3, 1)))
    y = dqn.td_target(lambda s: s * [-3, -1, -2], lambda s: s * [-30, -10, -20], batch, 0.99)
    assert_allclose(y, [-10.9, -1, -5.95])


def test_target_network_is_copied_every_target_every_steps():
    calls = record_updates(
        Hyperparameters(epochs=1, epoch_steps=12, initial_samples=1, target_every=5)
    )
    online = [theta for theta, _, _ in calls]
    assert not np.array_equal(online[0], online[1])
    for step, (_, target, _) in enumerate(calls):
        assert np.array_equal(target, online[step - step % 5])


def test_updates_follow_initial_samples_and_update_every():
    hp = Hyperparameters(
        epochs=2, epoch_steps=10, initial_samples=80, update_every=4, batch=7, target_every=5
    )
    assert [len(batch.s) for _, _, batch in record_updates(hp)] == [
        7,
        7,
        7,
    ]  # at steps 12, 16 and 20


def test_replay_buffer_stores_each_state_with_its_successor():
    s, a, r, discount, s_next = record_updates(
        Hyperparameters(epochs=1, epoch_steps=100, batch=500)
    )[-1][2]
    expected = np.clip(s.argmax(axis=1) + 2 * a - 1, 0, 2)
    assert np.array_equal(s_next.argmax(axis=1), expected)
    assert np.array_equal(discount == 0, r == 10)
    assert (r == 10).any()


def test_replay_buffer_overwrites_the_oldest_transitions():
    replay = dqn.ReplayBuffer(4, 1)
    rng = np.random.default_rng(0)
    for first, expected in (1, {1, 2, 3}), (4, {3, 4, 5, 6}):
        column = np.arange(first, first + 3)
        replay.add(Batch(column[:, None], column, column, column / 6, column[:, None] + 1))
        batch = replay.sample(100, rng)
        assert set(batch.a) == expected
        assert np.array_equal(batch.s + 1, batch.s_next)


def test_epsilon_greedy_action_frequencies():
    actions = dqn.select_epsilon_greedy_actions(
        np.tile([0, 2, 1, 0], (10_000, 1)), 0.4, np.random.default_rng(0)
    )
    assert_allclose(np.bincount(actions) / 10_000, [0.1, 0.7, 0.1, 0.1], atol=0.015)


def test_epsilon_and_learning_rate_decrease_linearly():
    hp = Hyperparameters(epsilon_end=0.2, epsilon_steps=100, learning_rate=2, final_rate=0.5)
    assert_allclose([hp.compute_epsilon(i) for i in (0, 50, 100, 900)], [1, 0.6, 0.2, 0.2])
    assert_allclose(
        [hp.compute_learning_rate(1), hp.compute_learning_rate(1 + hp.step_count // 2)], [2, 1.5]
    )


def test_seed_determines_the_weights():
    first, repeated, other = (
        dqn.learn(Corridor(), Hyperparameters(epochs=1, epoch_steps=100, seed=seed)).theta
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("name", ["initial_samples", "update_every"])
def test_schedule_without_updates_is_rejected(name):
    with pytest.raises(ValueError, match=f"{name}.*never be updated"):
        dqn.learn(Corridor(), Hyperparameters(**{name: 10**8}))
    with pytest.raises(ValueError, match=f"{name}.*never be updated"):
        dqn.Config(**{name: 10**8})


def test_environment_with_wrong_shapes_is_rejected():
    class WrongShapes(Corridor):
        def step(self, actions):
            s_next, rewards, discounts = super().step(actions)
            return s_next, rewards[:1], discounts

    with pytest.raises(ValueError, match=r"r.*\(8,\).*\(1,\)"):
        dqn.learn(WrongShapes(), Hyperparameters())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_raises_an_error():
    with pytest.raises(FloatingPointError, match="diverged"):
        dqn.learn(Corridor(), Hyperparameters(learning_rate=1e30, epochs=1, epoch_steps=100))


def test_resolved_config_has_at_most_32_options():
    assert len(resolve_config({})) <= 32


def test_learn_continues_from_a_copy_of_its_state():
    hp = Hyperparameters(epochs=1, epoch_steps=100, initial_samples=8, target_every=7)
    env, snapshots = Corridor(), []
    Q = dqn.learn(env, hp, after_step=lambda state: snapshots.append(deepcopy((env, state))))
    env, state = snapshots[40]
    assert state.step == 41
    assert np.array_equal(dqn.learn(env, hp, state=state).theta, Q.theta)


class Chain:
    """Five states. Action 1 moves right, with a terminal reward of 1 from the last."""

    actions = 2

    def __init__(self, edit=lambda *results: results):
        self.edit = edit
        self.observation = np.eye(5, dtype=int)

    def step(self, actions):
        index = self.observation.argmax(axis=1) + actions
        actions[:] = 0  # as an environment that converts its argument in place
        is_terminal = index == 5
        self.observation[:] = np.eye(5)[index % 5]
        return self.edit(np.eye(5)[index % 5], 1.0 * is_terminal, ~is_terminal)


def test_learn_gives_the_true_values_if_the_environment_edits_its_actions():
    Q = dqn.learn(Chain(), Hyperparameters(gamma=0.9, epochs=1))
    assert_allclose(Q(np.eye(5)).max(axis=1), [0.66, 0.73, 0.81, 0.9, 1], atol=0.02)


@pytest.mark.parametrize(
    "edit, message",
    [
        (lambda s, r, discount: (s, r, ~(~discount).astype(int)), "discount -[12],"),
        (lambda s, r, discount: (s, r, 2 * discount), "discount 2,"),
        (lambda s, r, discount: (s, r, np.nan * discount), "discount nan,"),
        (lambda s, r, discount: (s, np.append(r[1:], np.nan), discount), "reward nan,"),
        (lambda s, r, discount: (s, r - np.inf, discount), "reward -inf,"),
        (lambda s, r, discount: (s * np.nan, r, discount), "next observation nan,"),
        (lambda s, r, discount: (s[0], r, discount), r"next observation must have shape \(5, 5\)"),
    ],
)
def test_invalid_transition_is_rejected_with_its_name_and_value(edit, message):
    with pytest.raises(ValueError, match=message):
        dqn.learn(Chain(edit), Hyperparameters())


def test_unbatched_observation_is_rejected():
    env = Chain()
    env.observation = np.zeros(5)
    with pytest.raises(ValueError, match=r"env.observation must have shape \(n, inputs\)"):
        dqn.learn(env, Hyperparameters())


@pytest.mark.parametrize("target_every", [1000, 10**6])
def test_target_network_without_updates_is_rejected(target_every):
    with pytest.raises(ValueError, match="target_every"):
        dqn.learn(Chain(), Hyperparameters(epochs=1, target_every=target_every))


def test_callback_receives_the_loss_mean_q_and_epsilon():
    expected, received = [], []

    def target(Q, Q_target, batch, gamma):
        q = Q(batch.s)[np.arange(len(batch.a)), batch.a]
        expected.append((np.mean((q - batch.r) ** 2), q.mean()))
        return batch.r

    def record_metrics(state):
        received.append((state.loss, state.mean_q, state.epsilon))

    hp = Hyperparameters(epochs=1, epoch_steps=60, initial_samples=24, epsilon_steps=95)
    dqn.learn(Corridor(), hp, target, after_step=record_metrics)
    received = np.array(received)
    assert np.isnan(received[:2, :2]).all()
    assert_allclose(received[2:, :2], expected, rtol=1e-4, atol=1e-6)
    assert_allclose(received[:, 2], 1 - 0.01 * np.arange(1, 61))


# The exercises of docs/guide.md


def run_exercise(title):
    """Run the guide's Python block under the heading `title`, and return its variables."""
    section = (ROOT / "docs" / "guide.md").read_text().split(f"### {title}\n")[1]
    variables = dict(dqn=dqn, np=np, env=Corridor(), hp=Hyperparameters(gamma=0.9, epochs=3))
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], variables)
    return variables


@pytest.mark.parametrize(
    "title", ["Double DQN", "Huber loss", "Soft target update", "Duelling head"]
)
def test_exercise_learns_the_true_values(title):
    Q = run_exercise(title)["Q"]
    assert_allclose(Q(np.eye(3)), [[4.58, 6.2], [4.58, 8], [6.2, 10]], atol=0.1)


def test_learn_uses_the_given_loss_and_target_update():
    hp = Hyperparameters(epochs=1, epoch_steps=100, initial_samples=1)
    initial_theta = dqn.create_training_state(Corridor(), hp, dqn.MLP.initialise).Q.theta
    Q = dqn.learn(Corridor(), hp, loss=lambda error: (0 * error, 0 * error))
    assert np.array_equal(Q.theta, initial_theta)

    states = []
    dqn.learn(Corridor(), hp, update_target=lambda Q, Q_target: None, after_step=states.append)
    assert np.array_equal(states[-1].Q_target.theta, initial_theta)
