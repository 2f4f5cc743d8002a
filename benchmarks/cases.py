"""The benchmark cases of speed.py. `python cases.py NAME JSON` runs one case, in its own process.

Each returns its time in s, optionally with a note, and imports only what it needs.
"""

import json
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
SEEDS = range(401, 406)
CASES = {}


def register_case(function):
    CASES[function.__name__.removeprefix("time_")] = function
    return function


def measure_seconds(function, repeats=1):
    """Return the mean time of a call of `function`, in s."""
    start = time.perf_counter()
    for _ in range(repeats):
        function()
    return (time.perf_counter() - start) / repeats


@register_case
def time_command(args):
    args = [sys.executable, *args]
    return measure_seconds(lambda: subprocess.run(args, cwd=ROOT, check=True, capture_output=True))


# DQN


def create_config(**flags):
    import dqn

    return dqn.Config(epochs=1, initial_samples=64, take_over=1, **flags)


@register_case
def time_dqn_step(steps=3000, **flags):
    import dqn
    import swingup

    config = create_config(epoch_steps=steps, **flags)
    env = swingup.SwingUpVectorEnv(swingup.make_task(config), np.random.default_rng(0))
    return measure_seconds(lambda: dqn.learn(env, config, network=env.task.network)) / steps


def create_gymnasium_problem(name, steps, env_count=0):
    """Return an environment, which is a vector if `env_count` is given, and hyperparameters."""
    import gymnasium

    import dqn
    import swingup

    if name == "paper":
        config = create_config(preset="paper", epoch_steps=steps)
        return swingup.make_gymnasium_env(config), config
    env = gymnasium.make_vec(name, env_count) if env_count else gymnasium.make(name)
    return env, dqn.Hyperparameters(epochs=1, epoch_steps=steps, initial_samples=64, batch=32)


@register_case
def time_gymnasium_dqn_step(name, steps=3000, env_count=0):
    import dqn

    env, hp = create_gymnasium_problem(name, steps, env_count)
    return measure_seconds(lambda: dqn.learn(env, hp)) / steps


@register_case
def time_sb3_dqn_step(name="paper", steps=3000):
    from stable_baselines3 import DQN

    env, hp = create_gymnasium_problem(name, steps)
    model = DQN(
        "MlpPolicy",
        env,
        learning_rate=hp.learning_rate,
        buffer_size=hp.buffer,
        learning_starts=hp.initial_samples,
        batch_size=hp.batch,
        gamma=hp.gamma,
        train_freq=hp.update_every,
        target_update_interval=hp.target_every,
        exploration_fraction=hp.epsilon_steps / steps,
        exploration_final_eps=hp.epsilon_end,
        policy_kwargs={"net_arch": [hp.width] * hp.depth},
        device="cpu",
    )
    return measure_seconds(lambda: model.learn(steps)) / steps


@register_case
def time_environment_step(name, steps=1000, env_count=0):
    """Time an environment alone, with random actions."""
    env, _ = create_gymnasium_problem(name, steps, env_count)
    env.reset(seed=0)
    actions = iter([env.action_space.sample() for _ in range(steps)])

    def step():
        _, _, terminated, truncated, _ = env.step(next(actions))
        if not env_count and (terminated or truncated):
            env.reset()

    return measure_seconds(step, steps)


class TargetTimer:
    """Times training until a policy reaches `target_return`, excluding the evaluations."""

    def __init__(self, compute_return, target_return):
        self.compute_return = compute_return
        self.target_return = target_return
        self.seconds = 0.0
        self.has_reached_target = False
        self.start_time = time.perf_counter()

    def check_return(self, policy):
        if not self.has_reached_target:
            self.seconds += time.perf_counter() - self.start_time
            self.has_reached_target = self.compute_return(policy) >= self.target_return
            self.start_time = time.perf_counter()

    def train_model(self, model, policy, interval, steps):
        """Train a Stable-Baselines3 `model`, and check `policy` once per `interval` steps."""

        def should_continue(*_):
            if model.num_timesteps % interval == 0:
                self.check_return(policy)
            return not self.has_reached_target

        model.learn(steps, callback=should_continue)


def summarise_times(timers):
    """Return the median time and a note. A seed that misses the target counts its whole run."""
    seconds = [timer.seconds for timer in timers]
    by_seed = ", ".join(
        f"{timer.seconds:.2g}{'' if timer.has_reached_target else ' (missed)'}" for timer in timers
    )
    return float(np.median(seconds)), f"by seed {by_seed}"


def load_cartpole_example():
    """Return the example's number of environments, its options, and its evaluation."""
    example = runpy.run_path(ROOT / "examples" / "dqn_gymnasium.py")
    compute_return = partial(example["compute_mean_return"], "CartPole-v1")
    return *example["SETTINGS"]["CartPole-v1"], compute_return


@register_case
def time_cartpole():
    import gymnasium

    import dqn

    env_count, options, compute_return = load_cartpole_example()
    timers = []
    for seed in SEEDS:
        env = gymnasium.make_vec("CartPole-v1", env_count)
        hp = dqn.Hyperparameters(seed, **options)
        timers.append(TargetTimer(compute_return, 475))
        dqn.learn(env, hp, after_epoch=timers[-1].check_return)
    return summarise_times(timers)


@register_case
def time_sb3_cartpole():
    import torch
    from stable_baselines3 import DQN

    *_, compute_return = load_cartpole_example()
    zoo_options = dict(
        learning_rate=2.3e-3, batch_size=64, buffer_size=100_000, learning_starts=1000
    )
    zoo_options |= dict(target_update_interval=10, train_freq=256, gradient_steps=128)
    zoo_options |= dict(exploration_fraction=0.16, exploration_final_eps=0.04)
    timers = []
    for seed in SEEDS[:3]:
        model = DQN(
            "MlpPolicy",
            "CartPole-v1",
            policy_kwargs={"net_arch": [256, 256]},
            seed=seed,
            **zoo_options,
        )
        timers.append(TargetTimer(compute_return, 475))
        Q = lambda s, net=model.q_net: net(torch.as_tensor(np.array(s))).detach().numpy()  # noqa: E731
        timers[-1].train_model(model, Q, interval=1024, steps=50_000)
    return summarise_times(timers)


# The trained controller and the scorer


@register_case
def time_robustness(run_directory):
    import dqn
    import realai

    controller = dqn.load(run_directory)
    return measure_seconds(lambda: realai.robustness(controller))


@register_case
def time_v3_score(run_directory):
    import dqn
    import realai

    controller = dqn.load(run_directory)
    return measure_seconds(lambda: realai.performance(controller, benchmark="v3"))


@register_case
def time_controller_call(run_directory):
    import dqn
    from realaigym.trajectory_csv import read_trajectory

    controller = dqn.load(run_directory)
    trajectory = read_trajectory(Path(run_directory, "trajectory.csv"))
    controller.reset(1)
    seconds = []
    for t, state in zip(trajectory.time, trajectory.state[:, None], strict=True):
        start = time.perf_counter()
        controller(state, t)
        seconds.append(time.perf_counter() - start)
    return np.mean(seconds), f"99th percentile {np.quantile(seconds, 0.99) * 1e6:.0f} us"


@register_case
def time_long_log(run_directory, seconds, args):
    """Time a command on the run's trajectory, extended to `seconds` by its last row."""
    from pendulum_rl import Trajectory
    from realaigym.trajectory_csv import read_trajectory, write_trajectory

    _, state, torque = read_trajectory(Path(run_directory, "trajectory.csv"))
    rows = np.arange(500 * seconds)
    indices = np.minimum(rows, len(state) - 1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "log.csv")
        write_trajectory(path, Trajectory(rows / 500, state[indices], torque[indices]))
        return time_command([*args, path])


@register_case
def time_riccati(state_count):
    import lqr

    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(2, state_count, state_count))
    return measure_seconds(lambda: lqr.lqr(A, B, np.eye(state_count), np.eye(state_count)), 5)


# Pendulum


def compute_mean_return(policy):
    from pendulum_rl import Pendulum

    return Pendulum.run_episodes(policy, Pendulum.make_grid())[0].mean()


@register_case
def time_actor_critic_run(**flags):
    import actor_critic

    start = time.perf_counter()
    agent = actor_critic.train(actor_critic.Config(**flags))
    return time.perf_counter() - start, f"mean_return {compute_mean_return(agent):.1f}"


@register_case
def time_actor_critic_step(name, episodes=10, **options):
    import gymnasium

    import actor_critic

    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(name))
    hp = actor_critic.Hyperparameters(episodes=episodes, **options)
    return measure_seconds(lambda: actor_critic.learn(env, hp)) / sum(env.length_queue)


@register_case
def time_sb3_sac(steps, target_return):
    from stable_baselines3 import SAC

    model = SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=0, device="cpu")

    def policy(observations):
        return model.predict(observations, deterministic=True)[0]

    timer = TargetTimer(compute_mean_return, target_return)
    timer.train_model(model, policy, interval=2000, steps=steps)
    note = f"mean_return {compute_mean_return(policy):.1f} at {model.num_timesteps} steps"
    return timer.seconds, note


@register_case
def time_dense_actor_critic(episodes):
    import gymnasium

    env = gymnasium.make("Pendulum-v1")
    rng = np.random.default_rng(0)
    w, theta = np.zeros((2, 3375))
    centres = np.stack(np.meshgrid(*[np.linspace(-1, 1, 15)] * 3), axis=-1).reshape(-1, 3)

    def compute_features(observation):
        return 3.99 * np.exp(-((centres - observation / (1, 1, 8)) ** 2).sum(axis=1) / 0.02)

    def run_episode():
        phi = compute_features(env.reset()[0])
        for _ in range(200):
            noise = rng.normal(0, 0.5)
            observation, reward, *_ = env.step([theta @ phi + noise])
            phi_next = compute_features(observation)
            delta = reward + 0.99 * (w @ phi_next) - w @ phi
            w[:] += 5e-3 * delta * phi
            theta[:] += 1e-4 * 0.99 * delta * noise / 0.25 * phi
            phi = phi_next

    return measure_seconds(run_episode, episodes) * episodes


@register_case
def time_pendulum_step(n):
    from pendulum_rl import Pendulum

    state = Pendulum.sample_initial_states(np.random.default_rng(0), n)
    state, torque = (state[0], 1.0) if n == 1 else (state, np.ones(n))
    return measure_seconds(lambda: Pendulum.observe(Pendulum.step(state, torque)[0]), 5000)


@register_case
def time_gymnasium_step(n):
    import gymnasium

    env = gymnasium.make("Pendulum-v1") if n == 1 else gymnasium.make_vec("Pendulum-v1", n)
    env.reset(seed=0)
    torque = np.ones(env.action_space.shape, np.float32)
    return measure_seconds(lambda: env.step(torque), 5000 if n == 1 else 30)


if __name__ == "__main__":
    result = CASES[sys.argv[1]](**json.loads(sys.argv[2]))
    seconds, *note = result if isinstance(result, tuple) else (result,)
    processes = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    peak = max(resource.getrusage(process).ru_maxrss for process in processes)
    print(json.dumps([seconds, peak / (1e6 if sys.platform == "darwin" else 1e3), *note]))
