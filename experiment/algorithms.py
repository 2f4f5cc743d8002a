"""The operations on a run that differ between DQN and the actor-critic."""

from collections.abc import Callable
from dataclasses import fields
from typing import cast

import numpy as np

import actor_critic
import realai
import swingup
from actor_critic import Agent
from experiment.files import Arrays
from pendulum_rl import GOAL, Pendulum
from realaigym import simulation
from realaigym.leaderboards import Leaderboard
from realaigym.models import get_parameters
from realaigym.robustness import run_combined_faults, run_hardware_trials
from realaigym.scoring import score_trajectories
from swingup.class_names import validate_importable
from swingup.controller import DQNController
from swingup.task_registry import get_task_name, resolve_constants
from swingup.training import SwingUpState, create_swing_up_state, learn_task, select_controller

Config = swingup.Config | actor_critic.Config
State = SwingUpState | actor_critic.TrainingState
Policy = DQNController | Agent
Results = dict[str, object]

CONFIG_CLASSES: dict[str, type] = {"dqn": swingup.Config, "actor_critic": actor_critic.Config}


def encode_config(config: Config) -> dict[str, object]:
    """Return the options of `config` as JSON values, with its task's resolved constants."""
    options = {field.name: getattr(config, field.name) for field in fields(config) if field.compare}
    if isinstance(config, actor_critic.Config):
        return options
    if isinstance(config.task, type):
        validate_importable(config.task)
    task, model = get_task_name(config.task), get_parameters(config.model)
    constants = {task: resolve_constants(config)}
    if config.origin["is_take_over_fixed"]:
        del options["catch_share"]
    return options | {"model": model, "task": task, "task_constants": constants}


def decode_config(program: str, options: dict[str, object]) -> Config:
    """Return the configuration of `program` with exactly the stored `options`."""
    origin = options | {"is_take_over_fixed": "catch_share" not in options}
    return CONFIG_CLASSES[program](**options, origin=origin if program == "dqn" else "")


def create_state(config: Config) -> State:
    """Return the training state before the first step of `config`."""
    if isinstance(config, actor_critic.Config):
        return actor_critic.create_training_state(config)
    return create_swing_up_state(config)


def train_state(state: State, after_step: Callable[[object], None]) -> None:
    """Train `state` to its last step, and call `after_step(state)` after each step."""
    if isinstance(state, SwingUpState):
        learn_task(state, after_step)
    else:
        actor_critic.train(cast(actor_critic.Config, state.agent.hp), after_step, state)


def export_policy(state: State) -> Arrays:
    """Return the arrays of policy.npz for the trained `state`."""
    if isinstance(state, SwingUpState):
        return select_controller(state).to_arrays()
    shape = [state.agent.hp.kernels] * 3  # speed, cos, sin
    return {"critic": state.agent.w.reshape(shape), "actor": state.agent.theta.reshape(shape)}


def import_policy(config: Config, arrays: Arrays) -> Policy:
    """Return the controller or agent of `config`, with the `arrays` of policy.npz."""
    if isinstance(config, swingup.Config):
        return DQNController.from_arrays(config, arrays)
    agent = actor_critic.create_training_state(config).agent
    agent.w = arrays["critic"].reshape(agent.w.shape)
    agent.theta = arrays["actor"].reshape(agent.theta.shape)
    return agent


def evaluate_dqn(controller: DQNController, leaderboard: Leaderboard) -> tuple[Results, Arrays]:
    """Score `controller` on `leaderboard`, and run the fault tests that apply there."""
    steps, is_balancing = [], []
    for step in simulation.simulate_scored_episodes(controller, leaderboard):
        steps.append(step)
        is_balancing.append(controller.is_balancing[0])
    trajectories = simulation.collect_trajectories(steps)
    results: Results = dict(score_trajectories(trajectories, leaderboard))
    arrays = {**trajectories[0]._asdict(), **compute_value_slice(controller)}
    arrays["is_balancing"] = np.array(is_balancing)
    arrays["hand_over"] = arrays["time"][is_balancing][:1]

    if leaderboard.rules.has_resets:
        arrays["resets"] = simulation.sample_reset_schedule().times
    elif leaderboard.rules.has_hardware_sensors:
        results |= run_hardware_trials(controller, leaderboard)
    else:
        robustness = realai.robustness(controller, *leaderboard)
        results |= {key: value for key, value in robustness.items() if key != "sweeps"}
        results["combined_faults"] = run_combined_faults(controller, leaderboard)
        for name, rate in robustness["categories"].items():
            arrays[f"category.{name}"] = np.array(rate)
        for name, sweep in robustness["sweeps"].items():
            arrays[f"sweep.{name}"] = np.array([sweep["values"], sweep["passed"]])
    return results, arrays


def compute_value_slice(controller: DQNController) -> Arrays:
    """Return max Q and the greedy level over joint 1's (speed, angle), for a straight arm."""
    task = controller.task
    max_speed = 12 / task.scale.time
    state = np.tile(GOAL, (100 * 100, 1))
    state[:, [0, 2]] += Pendulum.make_grid(100, 100, max_speed)
    q = controller.Q(task.observe(state, np.zeros(len(state)))).reshape(100, 100, -1)
    return dict(
        policy=task.ACTIONS[q.argmax(axis=2)], value=q.max(axis=2), max_speed=np.array(max_speed)
    )


def evaluate_agent(agent: Agent, history: Arrays) -> tuple[Results, Arrays]:
    """Run `agent` from a fixed grid of 1,000 states. Random states would add too much variance."""
    initial_states = np.vstack([Pendulum.make_grid(), [3.0, 0.0]])  # The last is for figures.
    returns, states = Pendulum.run_episodes(agent, initial_states)
    is_balanced = (np.cos(states[-40:, :-1, 0]) > 0.9).all(axis=0)  # for the last 2 s
    results: Results = {
        "mean_return": float(returns[:-1].mean()),
        "last_100_return": float(history["return"][-100:].mean()) if history else None,
        "balanced_share": float(is_balanced.mean()),
    }
    phase_plane = Pendulum.observe(Pendulum.make_grid(100, 100, Pendulum.MAX_SPEED))
    arrays = {
        "time": np.arange(Pendulum.HORIZON) * Pendulum.DT,
        "state": states[:, -1],
        "torque": agent(Pendulum.observe(states[:, -1])),
        "policy": agent(phase_plane).reshape(100, 100),
        "value": agent.compute_value(phase_plane).reshape(100, 100),
    }
    return results, arrays
