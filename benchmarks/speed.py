"""Time pendulum-rl beside its peers: `python benchmarks/speed.py [SECTION...]`.

It needs the `peers` extra, and Linux or macOS. The cases are in cases.py.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

THREAD_COUNT_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class Timing(NamedTuple):
    seconds: float
    details: str
    threads: int = 1

    def __str__(self):
        unit_seconds, unit = next(
            p for p in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if self.seconds >= p[0]
        )
        return f"{float(f'{self.seconds / unit_seconds:.3g}'):g} {unit} ({self.details})"


def measure_case(case, threads=1, **arguments):
    args = [sys.executable, Path(__file__).with_name("cases.py"), case, json.dumps(arguments)]
    env = os.environ | dict.fromkeys(THREAD_COUNT_VARIABLES, str(threads))
    seconds, peak_megabytes, *notes = json.loads(subprocess.check_output(args, env=env))
    details = [f"{threads} thread{'s' * (threads > 1)}", f"{peak_megabytes:.0f} MB", *notes]
    return Timing(seconds, ", ".join(details), threads)


def measure_fastest(case, **arguments):
    """Return the faster timing of one thread and all cores."""
    return min(measure_case(case, threads, **arguments) for threads in {1, os.cpu_count()})


def print_comparison(label, timing, peer):
    ratio = float(f"{peer.seconds / timing.seconds:.2g}")
    print(f"| {label} | {timing} | {peer} | {ratio:g}x |", flush=True)


def print_timing(label, case, **arguments):
    print(f"| {label} | {measure_case(case, **arguments)} | | |", flush=True)


def run_dqn_section(directory):
    run = f"{directory}/dqn"
    peer = measure_fastest("sb3_dqn_step")
    timing = measure_fastest("gymnasium_dqn_step", name="paper")
    print_comparison("A step of the paper preset; SB3 DQN", timing, peer)
    command = measure_case("command", args=["dqn.py", "--out", run])
    paper = Timing(5e6 * peer.seconds, "extrapolated")
    print_comparison("All of `python dqn.py`; the paper's 5 million steps in SB3", command, paper)
    official = Timing(672 * 0.92, "extrapolated from a stated 0.92 s each")
    print_comparison(
        "672 robustness episodes; the official harness",
        measure_case("robustness", run_directory=run),
        official,
    )
    print_timing("A call of a loaded controller", "controller_call", run_directory=run)
    print_timing("A v3 score, 32 episodes of 60 s", "v3_score", run_directory=run)
    print_timing("`python plots.py DIR`", "command", args=["plots.py", run])
    for seconds in 10, 600:
        for args in ["realai.py", "--benchmark", "v1"], ["plots.py"]:
            label = f"`python {args[0]}` on a {seconds} s log"
            print_timing(label, "long_log", run_directory=run, seconds=seconds, args=args)


def run_gymnasium_section(directory):
    for name in "CartPole-v1", "Taxi-v4":
        timing = measure_fastest("gymnasium_dqn_step", name=name)
        peer = measure_fastest("sb3_dqn_step", name=name)
        print_comparison(f"A DQN step on {name}; SB3 DQN", timing, peer)
    for name in "CartPole-v1", "FrozenLake-v1":
        for count in 8, 1000:
            arguments = dict(name=name, env_count=count, steps=200)
            print_timing(f"A DQN step on {count} x {name}", "gymnasium_dqn_step", **arguments)
            print_timing("The environment's part of it", "environment_step", **arguments)
    print_timing("A step of the paper's `make_gymnasium_env`", "environment_step", name="paper")
    for name, kernels in ("MountainCarContinuous-v0", 15), ("Pendulum-v1", 15), ("Pendulum-v1", 70):
        label = f"An actor-critic step on {name}, {kernels} kernels per axis"
        print_timing(label, "actor_critic_step", name=name, kernels=kernels)


def run_cartpole_section(directory):
    threads = measure_fastest("sb3_dqn_step", steps=500).threads
    peer = measure_case("sb3_cartpole", threads)
    print_comparison(
        "CartPole to 475, median; SB3 DQN with its zoo settings", measure_case("cartpole"), peer
    )


def run_sac_section(directory):
    threads = measure_fastest("sb3_sac", steps=2000, target_return=0).threads
    timing = measure_case("actor_critic_run")
    target_return = float(timing.details.split()[-1])
    peer = measure_case("sb3_sac", threads, steps=20_000, target_return=target_return)
    print_comparison(
        "The default actor-critic; SB3 SAC to the same return, or 20,000 steps", timing, peer
    )


def run_pendulum_section(directory):
    blog = measure_case("actor_critic_run", preset="blog", episodes=100)
    dense = measure_fastest("dense_actor_critic", episodes=100)
    print_comparison("100 blog episodes; dense features in Gymnasium", blog, dense)
    for n in 1, 1000:
        peer = measure_case("gymnasium_step", n=n)
        print_comparison(
            f"Pendulum step, batch size {n}; Gymnasium",
            measure_case("pendulum_step", n=n),
            peer,
        )
    args = ["actor_critic.py", "--out", f"{directory}/pendulum"]
    print_timing("All of `python actor_critic.py`", "command", args=args)


def run_scale_section(directory):
    print_timing("`python dqn.py --help`", "command", args=["dqn.py", "--help"])
    print_timing("`python lqr.py`", "command", args=["lqr.py"])
    for state_count in 4, 100:
        print_timing(
            f"A Riccati equation with {state_count} states", "riccati", state_count=state_count
        )
    print_timing("A default DQN step", "dqn_step", steps=2000)
    print_timing("The same with 10x the buffer, filled", "dqn_step", steps=24_000, buffer=3_000_000)
    print_timing("The same with 10x the width", "dqn_step", steps=100, width=800)
    print_timing("The actor-critic with 10x the episodes", "actor_critic_run", episodes=20_000)
    print_timing("The same with 10x the features (32 per axis)", "actor_critic_run", kernels=32)


SECTIONS = {
    "dqn": run_dqn_section,
    "gymnasium": run_gymnasium_section,
    "cartpole": run_cartpole_section,
    "sac": run_sac_section,
    "pendulum": run_pendulum_section,
    "scale": run_scale_section,
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"the sections are {', '.join(SECTIONS)}")
    print("| Work; peer | Ours | Peer | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[1:] or SECTIONS:
            SECTIONS[name](directory)
