"""Convert the stored data of formats 1 and 2 to the current format, without changing the files.

Only config.json and checkpoint.npz differ between formats. The values here describe released
formats, so they must not follow later changes to the tasks.
"""

import math
from dataclasses import fields
from types import SimpleNamespace
from typing import cast

import numpy as np

import swingup
from dqn import Array
from experiment.algorithms import CONFIG_CLASSES, State
from experiment.files import Arrays
from experiment.serialisation import Node, encode_state, get_children
from realaigym.leaderboards import Scale
from swingup.class_names import get_class_name
from swingup.task_registry import find_task

Tree = dict[str, object]

METADATA_KEYS = ("format", "program", "checksums")  # in config.json, beside the options
LEVELS = np.logspace(-1, 0, 4).tolist()
# fmt: off
FORMAT_2_CONSTANTS: dict[str, Tree] = {  # the attributes that each built-in class defined
    "Task": dict(ACTIONS=[-level for level in LEVELS[::-1]] + [0.0] + LEVELS, HORIZON=100,
                 START_SPEEDS=[6.0, 10.0], SPEED_LIMIT=30.0, VALUES=["-Infinity", "Infinity"],
                 DECIDE_EVERY=0.01, BLEND=0.03, MAX_DELAY=24),
    "Uptime": dict(ACTIONS=[-1.0, 1.0], HORIZON=40, START_SPEEDS=[10.0, 18.0], SPEED_LIMIT=80.0,
                   VALUES=[0.0, 1.0], DECIDE_EVERY=0.02, BLEND=0.0,
                   MIRROR_SIGNS=[1, 1, 1, -1, -1, -1, -1, -1, 1]),
    "Effort": dict(VALUES=[0.0, 1.0], SPEED_COST=0.0033, POWER_COST=0.017, TORQUE_COST=0.0067,
                   CATCH_COST=0.033),
    "Smooth": dict(RAMP_COST=3.3e-5),
    "Frugal": dict(SPEED_COST=0.004, POWER_COST=0.03, TORQUE_COST=0.09, RAMP_COST=0.0011,
                   CATCH_COST=0.07, BLEND=0.06),
    "Unhurried": dict(SPEED_COST=0.0075, POWER_COST=0.0167, TORQUE_COST=0.075, RAMP_COST=0.001,
                      CATCH_COST=0.042, BLEND=0.06),
    "SpeedLimitedTask": dict(SPEED_LIMIT=17.0),
    "Paper": dict(HORIZON=1000, SPEED_LIMIT=20.0, DECIDE_EVERY=0.0, BLEND=0.0,
                  RHO=0.16906738290911866),
}
FORMAT_2_NAMES = {  # class: {its attribute in a format 2 checkpoint: the current name}
    "SwingUpState": dict(episodes="env", epochs="epoch_weights"),
    "TrainingState": dict(episodes="env"),
    "ReplayBuffer": dict(stored="transitions", added="transition_count"),
    "SwingUpVectorEnv": dict(age="episode_step", earned="reward_sum", finished="episode_count"),
    "VectorPendulum": dict(t="episode_step", earned="episode_return", whole="is_full_length",
                           finished="episode_count"),
}
# fmt: on


def migrate_config(stored: Tree) -> Tree:
    """Return the keyword arguments of a `Config`, for the content `stored` of config.json."""
    options = {key: value for key, value in stored.items() if key not in METADATA_KEYS}
    if stored["format"] == 1:
        options |= convert_format1_options(stored)
        names = {field.name for field in fields(CONFIG_CLASSES[str(stored["program"])])}
        return {key: value for key, value in options.items() if key in names and value is not None}
    if stored["format"] == 2 and "task" in options:
        options["task_constants"] = {options["task"]: get_format2_constants(str(options["task"]))}
    return options


def migrate_checkpoint(loop: Tree, arrays: Arrays, state: State) -> object:
    """Return the encoded state of a checkpoint with `loop` and `arrays`, for the new `state`."""
    if arrays["format"] >= 3:
        return loop["state"]
    if arrays["format"] == 1:
        parts = convert_format1_checkpoint(loop, arrays)
    else:
        parts = cast(Tree, insert_arrays(loop["parts"], arrays))
    node = cast(Node, convert_format2_tree({"step": loop["step"], **parts}, state))
    rows = cast(list[Tree], loop["history"])  # They have no loss, mean_q or epsilon.
    history = {name: [row.get(name, math.nan) for row in rows] for name in state.history}
    cast(Tree, node["children"])["history"] = encode_state(history)
    return node


# Format 2


def get_format2_constants(task: str) -> Tree:
    """Return the constants that the task of this name inherited from the built-in classes."""
    constants: Tree = {}
    for cls in reversed(find_task(task).__mro__):
        if cls.__module__.partition(".")[0] == "swingup":
            constants |= FORMAT_2_CONSTANTS.get(cls.__name__, {})
        else:  # A constant that a user's class overrides keeps that class's value.
            constants = {name: value for name, value in constants.items() if name not in vars(cls)}
    return constants


def insert_arrays(tree: object, arrays: Arrays, path: tuple[str, ...] = ()) -> object:
    """Return `tree` with each leaf replaced by the array of its dotted `path`, if there is one."""
    if not isinstance(tree, dict):
        return arrays.get(".".join(path), tree)
    return {key: insert_arrays(value, arrays, (*path, key)) for key, value in tree.items()}


def convert_format2_tree(tree: object, initial: object) -> object:
    """Return `tree` as `encode_state` would. It has no types, so they are those of `initial`."""
    if not isinstance(tree, dict):
        return tree
    if "bit_generator" in tree:
        children = {"state": encode_state(tree)}
        return Node(type=get_class_name(np.random.Generator), children=children)
    if tuple(tree) == swingup.Step._fields:
        initial = swingup.Step._make(tree.values())
    elif initial is None:
        initial = [] if all(map(str.isdigit, tree)) else SimpleNamespace()
    names = FORMAT_2_NAMES.get(type(initial).__name__, {})
    renamed = {names.get(key) or str(key): value for key, value in tree.items()}
    initial_children = get_children(initial) or {}
    children = {k: convert_format2_tree(v, initial_children.get(k)) for k, v in renamed.items()}
    return Node(type=get_class_name(type(initial)), children=children)


# Format 1


class Format1Task(swingup.Smooth):
    """Format 1 selected each part of a task separately, so the parts can be in any combination."""

    HAND_BACK = 0.0
    # Whether each method is that of `Paper`. A migrated run's constants set these.
    HAS_PAPER_OBSERVE = HAS_PAPER_ACTUATE = HAS_PAPER_OUTCOME = False
    HAS_PAPER_NETWORK = HAS_PAPER_STARTS = False

    def __init__(self, config: swingup.Config) -> None:
        super().__init__(config)
        self.scale = Scale()  # Format 1 did not scale the constants to the model.
        self.regulator.hand_back = self.HAND_BACK
        self.paper = swingup.Paper(config)
        for method in "network", "starts", "actuate", "outcome":
            if getattr(self, f"HAS_PAPER_{method.upper()}"):
                setattr(self, method, getattr(self.paper, method))

    def observe(self, state: Array, torque: Array) -> Array:
        """Map (n, 4) states and (n,) torques in Nm to the (n, inputs) of the selected parts."""
        inputs = super().observe(state, torque)  # The torque is the last column.
        if self.HAS_PAPER_OBSERVE:
            inputs = np.column_stack([self.paper.observe(state, torque), inputs[:, -1]])
        return inputs[:, :-1] if self.HAS_PAPER_ACTUATE else inputs


def convert_format1_options(stored: Tree) -> Tree:
    """Return the options that replace those of the format 1 config `stored`. None removes one."""
    if stored["program"] == "actor_critic":
        if not stored["normalise"]:  # Only the one-step loop has unnormalised step sizes.
            return dict(loop="one-step", bootstrap=True, envs=None, updates=None, final_rate=None)
        renamed = dict(trace=stored["actor_lambda"], limit_penalty=stored["pull"])
        return renamed | dict(loop="batched", discount_actor=False)

    numbers = cast(dict[str, float], stored)
    constants = get_format2_constants("smooth")
    for name in "horizon", "speed_limit", "decide_every", "blend", "max_delay", "hand_back":
        constants[name.upper()] = stored[name]
    cost_scale = -math.log(max(numbers["gamma"], 1e-9)) / numbers["dt"]
    for name in "speed_cost", "power_cost", "torque_cost", "ramp_cost", "catch_cost":
        constants[name.upper()] = cost_scale * numbers[name]
    for method, name in ("STARTS", "starts"), ("OBSERVE", "inputs"), ("OUTCOME", "reward"):
        constants[f"HAS_PAPER_{method}"] = stored[name] == "paper"
    constants["HAS_PAPER_ACTUATE"] = stored["ramp"] == 0
    constants["HAS_PAPER_NETWORK"] = stored["head"] == "free"
    if stored["actions"] == "linear":
        constants["ACTIONS"] = np.linspace(-1, 1, 9).tolist()
    if stored["reward"] == "paper":
        constants["VALUES"] = ["-Infinity", "Infinity"]
    task = get_class_name(Format1Task)
    final_rate = 0.02 if stored["schedule"] == "triangle" else 1.0
    ramp = stored["ramp"] or 1.0
    return dict(task=task, task_constants={task: constants}, final_rate=final_rate, ramp=ramp)


def convert_format1_checkpoint(loop: Tree, arrays: Arrays) -> Tree:
    """Return the state of a format 1 checkpoint with `loop` and `arrays`, as a format 2 tree."""
    config, step = cast(dict[str, float], loop["config"]), cast(int, loop["step"])
    if "agent.weights" in arrays:
        w, theta = arrays["agent.weights"].reshape(2, -1)
        parts = {"rng": loop["rng"], "agent": {"w": w, "theta": theta}}
        finished = int(arrays["env.finished"])
        if not config["normalise"]:  # The one-step loop restarts the incomplete episode.
            return parts | {"step": min(finished, config["episodes"])}
        env = {name: arrays[f"env.{name}"] for name in ("state", "t", "earned", "whole")}
        return parts | {"episodes": env | {"finished": finished}}

    rows = arrays["replay.rows"]
    s, a, r, discount, s_next = np.split(rows, rows.shape[1] // 2 - 1 + np.arange(4), axis=1)
    discount = discount[:, 0] / max(config["gamma"], 1e-9)  # Format 1 included gamma in it.
    stored = dict(s=s, a=a[:, 0].astype(np.int32), r=r[:, 0], discount=discount, s_next=s_next)
    earned, finished = arrays["env.tally"].tolist()
    env = {name: arrays[f"env.{name}"] for name in ("state", "torque", "age", "observation")}
    env_rng = np.random.default_rng([step, 1]).bit_generator.state
    epochs = arrays["candidates.theta"][: step // int(config["epoch_steps"])]
    return {
        "rng": loop["rng"],
        "Q": {"theta": arrays["online.theta"]},
        "Q_target": {"theta": arrays["target.theta"]},
        # Format 1 stored the moments as discounted sums, not averages.
        "adam": dict(m=0.1 * arrays["adam.m"], v=0.001 * arrays["adam.v"], t=int(arrays["adam.t"])),
        "replay": {"stored": stored, "added": int(arrays["replay.added"])},
        "episodes": env | {"rng": env_rng, "earned": earned, "finished": int(finished)},
        "epochs": {str(index): theta for index, theta in enumerate(epochs)},
    }
