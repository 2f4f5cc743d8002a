"""Both algorithms on Gymnasium's environments, and the swing-up tasks as one."""

import warnings

import numpy as np
import pytest
from conftest import compute_mean_return
from numpy.testing import assert_allclose

import actor_critic
import dqn
import swingup
from pendulum_rl import GOAL

gymnasium = pytest.importorskip("gymnasium")
spaces, vector, wrappers = gymnasium.spaces, gymnasium.vector, gymnasium.wrappers

CHAIN_VALUES = [0.6561, 0.729, 0.81, 0.9, 1]
MODES = ["single", "NextStep", "SameStep", "Disabled"]


class Chain(gymnasium.Env):
    """Five states, each a possible start. Action 1 moves right, and from the last has reward 1."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(3, start=-1)

    def observe(self):
        return self.index

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.index = int(self.np_random.integers(5))
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        terminated = bool(self.index + action == 5)
        self.index = int(np.clip(self.index + action, 0, 4))
        return self.observe(), float(terminated), terminated, False, {}


class ReusedArrayChain(Chain):
    observation_space = spaces.Box(0, 1, (5,))

    def __init__(self):
        self.array = np.zeros(5, np.float32)

    def observe(self):
        self.array[:] = np.arange(5) == self.index
        return self.array


class CompositeChain(Chain):
    observation_space = spaces.Dict(
        index=spaces.Discrete(5, start=3), zero=spaces.Box(0, 1, (1, 2))
    )

    def observe(self):
        return dict(index=3 + self.index, zero=np.zeros((1, 2), np.float32))


class Counter(gymnasium.Env):
    """`reset` returns the integer 0, and each step adds 0.5, with a reward of 1."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.value = 0
        return np.array([0]), {}

    def step(self, action):
        self.value += 0.5
        return np.array([self.value]), 1.0, False, False, {}


def create_env(env_class, mode, time_limits=(2, 3, 4)):
    factories = [lambda n=n: wrappers.TimeLimit(env_class(), n) for n in time_limits]
    if mode == "single":
        return factories[0]()
    return vector.SyncVectorEnv(factories, copy=False, autoreset_mode=mode)


def collect_transitions(env, steps=200):
    states = []
    hp = dqn.Hyperparameters(epochs=1, epoch_steps=steps, initial_samples=1)
    dqn.learn(env, hp, after_step=states.append)
    replay = states[0].replay
    return dqn.Batch(*(column[: replay.transition_count] for column in replay.transitions))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env_class", [Chain, ReusedArrayChain, CompositeChain])
def test_dqn_learns_the_true_values_despite_time_limits(env_class, mode):
    if (env_class, mode) == (ReusedArrayChain, "SameStep"):
        pytest.skip("SyncVectorEnv does not copy final_obs, so its own reset overwrites that")
    hp = dqn.Hyperparameters(gamma=0.9, epochs=1, initial_samples=100, target_every=20, batch=32)
    Q = dqn.learn(create_env(env_class, mode), hp)
    q = Q(np.eye(5, spaces.flatdim(env_class.observation_space)))
    assert_allclose(q.max(axis=1), CHAIN_VALUES, atol=0.02)
    assert (q.argmax(axis=1) == 2).all()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("time_limits", [(2, 3, 4), (2,)])
def test_replay_buffer_has_only_real_transitions(mode, time_limits):
    s, _, r, discount, s_next = collect_transitions(create_env(Counter, mode, time_limits))
    assert (s_next == s + 0.5).all() and (r == 1).all() and (discount == 1).all()
    assert s.min() == 0 and s_next.max() == (1 if mode == "single" else max(time_limits) / 2)


@pytest.mark.parametrize("mode", ["vector_entry_point", "async"])
def test_other_vector_environments_store_no_reset_step(mode):
    env = gymnasium.make_vec("CartPole-v1", 2, vectorization_mode=mode)
    s, _, r, discount, s_next = collect_transitions(env)
    env.close()
    assert (r == 1).all() and (discount == 0).any()
    assert_allclose(s_next[:, 0], s[:, 0] + 0.02 * s[:, 1], atol=1e-6)


@pytest.mark.parametrize("name, input_count", [("CliffWalking-v1", 48), ("FrozenLake-v1", 16)])
def test_discrete_observations_are_one_hot(name, input_count):
    s = collect_transitions(gymnasium.make(name)).s
    assert s.shape == (200, input_count) and (s.sum(axis=1) == 1).all()


def test_seed_determines_the_episodes():
    first, second = (collect_transitions(gymnasium.make("CartPole-v1")).s for _ in range(2))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_continuous_action_error_names_a_wrapper_that_works(make):
    with pytest.raises(ValueError, match="Discrete action space, got Box.*DiscretizeAction"):
        dqn.learn(make("Pendulum-v1"), dqn.Hyperparameters())
    env = wrappers.DiscretizeAction(gymnasium.make("Pendulum-v1"), bins=9)
    assert set(collect_transitions(env).a) == set(range(9))


# The actor-critic


class Target(gymnasium.Env):
    """One step, whose best action is 120 + 10 times the first input."""

    action_space = spaces.Box(100, 140, (1,))

    def __init__(self, input_count=1, terminates=True):
        self.observation_space = spaces.Box(-1, 1, (input_count,))
        self.terminates = terminates

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = np.zeros(self.observation_space.shape, np.float32)
        self.observation[0] = self.np_random.choice([-1, 1])
        return self.observation, {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = 1 - ((action[0] - 120) / 10 - self.observation[0]) ** 2
        return self.observation, reward, self.terminates, not self.terminates, {}


@pytest.mark.parametrize("input_count", [1, 2, 4])
def test_actor_critic_learns_in_any_units_and_dimension(input_count):
    hp = actor_critic.Hyperparameters(episodes=2000, kernels=5, actor_rate=3e-4)
    policy = actor_critic.learn(Target(input_count), hp)
    assert_allclose(policy(np.outer([-1, 1], np.eye(input_count)[0])), [110, 130], atol=1)


@pytest.mark.parametrize(
    "terminates, bootstrap, expected", [(True, True, 1), (False, False, 1), (False, True, 2)]
)
def test_actor_critic_bootstraps_only_at_a_time_limit(terminates, bootstrap, expected):
    hp = actor_critic.Hyperparameters(gamma=0.5, bootstrap=bootstrap, actor_rate=3e-4)
    policy = actor_critic.learn(Target(terminates=terminates), hp)
    assert_allclose(policy.compute_value(np.array([[1.0]])), expected, atol=0.1)


def test_blog_preset_equals_learn_on_gymnasiums_pendulum():
    env = gymnasium.make("Pendulum-v1")
    rng = np.random.default_rng(0)  # The preset draws initial states and noise from one generator.
    env.unwrapped.np_random = rng
    hp = actor_critic.Hyperparameters(episodes=3)
    state = actor_critic.TrainingState(rng, actor_critic.Agent(hp, env))
    env.reset = lambda seed, reset=env.reset: reset()
    expected = actor_critic.train(actor_critic.Config("blog", episodes=3))
    assert_allclose(actor_critic.learn(env, hp, state=state).theta, expected.theta, atol=1e-4)
    assert abs(expected.theta).max() > 0.01


def test_actor_critic_learns_gymnasiums_pendulum():
    hp = actor_critic.Hyperparameters(episodes=400)
    assert compute_mean_return(actor_critic.learn(gymnasium.make("Pendulum-v1"), hp)) > -500


@pytest.mark.parametrize(
    "env, message",
    [
        (lambda: gymnasium.make("CartPole-v1"), "observation space must be a bounded"),
        (lambda: gymnasium.make("MountainCar-v0"), "action space must be a bounded 1-D Box"),
        (lambda: gymnasium.make_vec("Pendulum-v1", 2), "single environment"),
        (lambda: Target(input_count=7), "reduce kernels"),
        (lambda: wrappers.TransformReward(Target(), lambda r: np.nan), "reward nan"),
        (lambda: wrappers.TransformAction(Target(), None, spaces.Box(0, 1, (2,))), r"shape \(1,\)"),
    ],
)
def test_actor_critic_error_names_the_unsuitable_part(env, message):
    with pytest.raises(ValueError, match=message):
        actor_critic.learn(env(), actor_critic.Hyperparameters())


def test_actor_critic_rejects_the_batched_loops_step_sizes():
    with pytest.raises(ValueError, match="use Hyperparameters"):
        actor_critic.learn(Target(), actor_critic.Config())


def test_stored_policy_gives_valid_actions_for_one_and_for_several_pendulums(pendulum_run):
    policy = actor_critic.load(pendulum_run)
    env = gymnasium.make_vec("Pendulum-v1", 3)
    observations, _ = env.reset(seed=0)
    for _ in range(199):
        actions = policy(observations)[:, None]
        assert env.action_space.contains(actions)
        assert env.single_action_space.contains(policy(observations[:1]))
        observations, *_ = env.step(actions)
    assert (observations[:, 0] > 0.99).all()


# The swing-up tasks


@pytest.mark.parametrize(
    "options", [{}, dict(preset="paper"), dict(benchmark="v3"), dict(benchmark="v2-hardware")]
)
def test_swing_up_passes_check_env_without_warnings(options):
    from gymnasium.utils.env_checker import check_env

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(swingup.make_gymnasium_env(dqn.Config(take_over=1, **options)))


def test_swing_up_is_truncated_at_its_horizon_and_terminates_in_the_lqr_region():
    env = swingup.make_gymnasium_env(dqn.Config(benchmark="v3", take_over=1, torque_limit=0.01))
    env.reset(seed=0)
    env.episode.state[:] = 0
    assert [env.step(0)[2:4] for _ in range(40)] == [(False, False)] * 39 + [(False, True)]
    env.reset()
    env.episode.state[:] = GOAL
    assert env.step(0)[1:4] == (1, True, False)


@pytest.mark.parametrize("action", [-1, 9, 0.5, np.array([1])])
def test_swing_up_rejects_an_invalid_action(action):
    env = swingup.make_gymnasium_env(dqn.Config(take_over=1))
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"action must be in Discrete\(9\)"):
        env.step(action)


class Discounted(swingup.Task):
    def outcome(self, step):
        return np.ones(len(step.state)), np.full(len(step.state), 0.8)


def test_swing_up_terminates_with_the_probability_of_its_discount():
    env = swingup.make_gymnasium_env(dqn.Config(task=Discounted, take_over=1))
    assert collect_transitions(env, 1000).discount.mean() == pytest.approx(0.8, abs=0.04)
