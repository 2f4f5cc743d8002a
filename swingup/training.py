"""Train a swing-up task with `dqn.learn`, and select the epoch that the controller keeps."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

import dqn
from dqn import MLP, Array, Batch
from realaigym.scoring import score_trajectories
from realaigym.simulation import collect_trajectories, simulate
from swingup.controller import DQNController, assemble_pipeline
from swingup.environment import SwingUpVectorEnv
from swingup.options import Options
from swingup.task_registry import make_task
from swingup.tasks import Task


def train(config: Options) -> DQNController:
    """Learn the task of `config` from random weights, and return the controller. Write no files."""
    state = create_swing_up_state(config)
    learn_task(state, after_step=lambda state: None)
    return select_controller(state)


@dataclass(kw_only=True)
class SwingUpState(dqn.TrainingState):
    """The complete state of a swing-up's training."""

    env: SwingUpVectorEnv
    history: dict[str, list[float]]  # columns with one value per epoch
    epoch_weights: list[Array] = field(default_factory=list)  # Q.theta at the end of each epoch
    epoch_sums: Array = field(default_factory=lambda: np.zeros(3))  # loss, mean Q, step count


def create_swing_up_state(config: Options) -> SwingUpState:
    """Return the state before the first step of `config`'s training."""
    task = make_task(config)
    env = SwingUpVectorEnv(task, np.random.default_rng([config.seed, 1]))
    state = dqn.create_training_state(env, config, task.network)
    columns = "step", "return", "loss", "mean_q", "epsilon"
    return SwingUpState(**vars(state), env=env, history={name: [] for name in columns})


def learn_task(state: SwingUpState, after_step: Callable[[dqn.TrainingState], None]) -> None:
    """Train from `state` to the last step, in place. Call `after_step(state)` after each step."""
    task = state.env.task

    def clip_target(Q: MLP, Q_target: MLP, batch: Batch, gamma: float) -> Array:
        # Clip targets to task.VALUES, because bootstrapping amplifies out-of-range estimates.
        return dqn.td_target(Q, Q_target, batch, gamma).clip(*task.VALUES)

    def record_step(_: dqn.TrainingState) -> None:
        if state.adam.t > 0:  # There is no loss before the first update.
            state.epoch_sums += state.loss, state.mean_q, 1
        if state.step % task.config.epoch_steps == 0:
            record_epoch(state)
        after_step(state)

    dqn.learn(state.env, task.config, clip_target, after_step=record_step, state=state)


def record_epoch(state: SwingUpState) -> None:
    """Store the weights at the end of an epoch, and append the epoch's means to the history."""
    state.epoch_weights.append(state.Q.theta.copy())
    loss, mean_q = state.epoch_sums[:2] / (state.epoch_sums[2] or np.nan)
    state.epoch_sums[:] = 0
    row = state.step, state.env.pop_mean_return(), float(loss), float(mean_q), state.epsilon
    for column, value in zip(state.history.values(), row, strict=True):
        column.append(value)


def select_controller(state: SwingUpState) -> DQNController:
    """Return the controller of the best epoch, and add the nominal scores to `state.history`.

    The nominal episode does not predict the score under resets or hardware faults, so those
    leaderboards keep the last epoch.
    """
    task = state.env.task
    config = task.config
    networks = [replace(state.Q, theta=theta) for theta in state.epoch_weights]
    if config.leaderboard.rules.has_resets or config.leaderboard.rules.has_hardware_sensors:
        return DQNController(task, networks[-1])

    scores = state.history["score"] = compute_nominal_scores(task, networks)
    # With a decreasing learning rate, the first half is less robust. It is only a fallback.
    first_preferred = config.epochs // 2 if config.final_rate < 1 else 0

    def get_sort_key(epoch: int) -> tuple[bool, bool, float, float]:
        is_balanced = scores[epoch] > 0
        return is_balanced, epoch >= first_preferred, scores[epoch], state.history["return"][epoch]

    return DQNController(task, networks[max(range(len(networks)), key=get_sort_key)])


def compute_nominal_scores(task: Task, networks: list[MLP]) -> list[float]:
    """Return each network's score from hanging at rest, or 0 if it does not end balanced."""

    def compute_values(observations: Array) -> Array:  # Network i controls robot i of one batch.
        blocks = observations.reshape(len(networks), -1, observations.shape[1])
        return np.concatenate([Q(block) for Q, block in zip(networks, blocks, strict=True)])

    controller = assemble_pipeline(task, compute_values)
    episodes = collect_trajectories(simulate(controller, task.model, np.zeros((len(networks), 4))))
    results = [score_trajectories([episode], task.config.leaderboard) for episode in episodes]
    return [result["score"] if result["balanced"] else 0.0 for result in results]
