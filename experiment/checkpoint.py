"""Train with periodic checkpoints, from which a stopped run continues bit for bit."""

import json
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from experiment import files, migrations
from experiment.algorithms import State, train_state
from experiment.serialisation import encode_state, restore_state

CHECKPOINT_INTERVAL = 3.0  # s


def train_with_checkpoints(state: State, step_count: int, path: Path, config: object) -> None:
    """Train `state` up to `step_count`.

    Training continues from the checkpoint at `path` if it exists. `config` is the content of
    config.json, which must equal the checkpoint's copy.
    """
    start_time = time.monotonic()
    if path.exists():
        start_time -= restore_checkpoint(path, state, config)
    else:
        save_checkpoint(path, state, config, seconds=0.0)
    next_save_time = time.monotonic() + CHECKPOINT_INTERVAL

    def save_if_due(_: object) -> None:
        nonlocal next_save_time
        now = time.monotonic()
        if now < next_save_time and state.step < step_count and not signals:
            return
        save_checkpoint(path, state, config, now - start_time)
        if signals:
            raise KeyboardInterrupt
        # Extend the interval if necessary, so that saving takes at most 5% of the training time.
        next_save_time = now + max(CHECKPOINT_INTERVAL, 20 * (time.monotonic() - now))
        remaining = (now - start_time) * (step_count - state.step) / state.step
        latest = "".join(f"  {k} {v[-1]:.5g}" for k, v in state.history.items() if v)
        log_message(f"{state.step / step_count:4.0%}  about {remaining:.0f} s left{latest}")

    # The loops report an overflow as a FloatingPointError, so NumPy's warnings are redundant.
    try:
        with defer_signals() as signals, np.errstate(all="ignore"):
            train_state(state, after_step=save_if_due)
    except FloatingPointError as error:
        raise FloatingPointError(f"{error}; the last valid checkpoint is {path}") from None


def save_checkpoint(path: Path, state: object, config: object, seconds: float) -> None:
    """Write the arrays of `state` to `path`, and the rest as a JSON string named `loop`."""
    arrays: dict[str, np.ndarray] = {}

    def store_array(array: np.ndarray) -> dict[str, str]:
        name = f"array{len(arrays)}"
        arrays[name] = array
        return {"$array": name}

    loop = dict(seconds=seconds, config=config, state=encode_state(state))
    arrays["loop"] = np.array(json.dumps(loop, default=store_array).encode())
    files.write_arrays(path, arrays)


def restore_checkpoint(path: Path, state: State, config: object) -> float:
    """Update the new `state` from `path`, and return the training time so far in s."""
    advice = "delete it, and --resume continues without it"
    with files.wrap_read_errors(path, advice):
        arrays = files.read_arrays(path)
        text = arrays["loop"].item()
        loop = json.loads(text, object_hook=lambda node: arrays.get(node.get("$array", ""), node))
        has_same_config = loop["config"] == config
    if not has_same_config:
        raise ValueError(f"{path} was written with another config.json; undo the edit")
    with files.wrap_read_errors(path, advice):
        restore_state(migrations.migrate_checkpoint(loop, arrays, state), state)
    return float(loop["seconds"])


def read_metadata(path: Path) -> dict[str, object]:
    """Return the `config` and `seconds` of the checkpoint at `path`, or {} if it is deleted."""
    if not path.exists():
        return {}
    with files.wrap_read_errors(path, "delete it, if training has ended"), np.load(path) as arrays:
        return json.loads(arrays["loop"].item())


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM in the yielded list, and deliver the first after the block."""
    received: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    handlers = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def log_message(text: str) -> None:
    """Print a progress message to stderr."""
    print(text, file=sys.stderr, flush=True)
