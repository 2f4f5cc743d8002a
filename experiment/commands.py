"""The commands of the root modules: training first, then lqr.py, realai.py and plots.py."""

import argparse
import json
import os
import shlex
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np

import actor_critic
import lqr
import realai
import swingup
from experiment import files, reports, runs, sweeps
from experiment.algorithms import CONFIG_CLASSES, Results
from experiment.arguments import Parser, add_config_flags, exit_on_error, parse_grid, parse_value
from pendulum_rl import ROBOTS
from realaigym.leaderboards import RULES, get_leaderboard
from realaigym.models import Model
from swingup.config import resolve_config

SUMMARY_KEYS = (
    *("score", "robustness", "combined_faults", "torque_smoothness"),
    *("trials_held", "trials_smoothness", "mean_return", "last_100_return", "train_seconds"),
)


@exit_on_error()
def run_train_command(program: str) -> None:
    """Run the command line of `program`, which is "dqn" or "actor_critic"."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.path.append(os.getcwd())  # last, so that it can supply a user's task but shadow no module
    flags = vars(create_train_parser(program).parse_args())
    for mode, allowed in ("resume", {"resume"}), ("evaluate", {"evaluate", "model"}):
        if mode in flags and (unused := flags.keys() - allowed):
            raise ValueError(f"{', '.join(sorted(unused))} would have no effect with --{mode}")
    out = flags.pop("out", None)
    grid = parse_grid(flags.pop("sweep", []), flags)
    if "evaluate" in flags:
        report_evaluation(program, flags["evaluate"], flags.get("model"))
    elif "resume" in flags:
        complete_directory(program, flags["resume"])
    elif grid:
        complete_directory(program, sweeps.create_sweep(program, grid, out, flags))
    else:
        complete_directory(program, runs.create_run(program, CONFIG_CLASSES[program](**flags), out))


def create_train_parser(program: str) -> Parser:
    """Return the parser of `program`. Its result has only the flags that were given."""
    parser = Parser(
        usage="%(prog)s [--OPTION VALUE]...",
        description=str(sys.modules[program].__doc__).partition("\n")[0],
        epilog="A preset, leaderboard or model changes these defaults. A flag overrides them all.",
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument_group("runs").add_argument
    add("--out", metavar="DIR", help="New run directory. Default: a directory under runs/")
    add("--sweep", metavar="OPTION=A,B", action="append", help="Run each value. Repeat for a grid.")
    add("--resume", metavar="DIR", type=Path, help="Complete a stopped run or sweep.")
    add("--evaluate", metavar="DIR", type=Path, help="Score a run's policy again; takes --model.")
    defaults = resolve_config({}) if program == "dqn" else vars(actor_critic.Config())
    add_config_flags(parser, CONFIG_CLASSES[program], defaults)
    return parser


def report_evaluation(program: str, directory: Path, model: Model = None) -> None:
    """Print the results of the policy in `directory`, with the changes `model` to its robot."""
    if (directory / "sweep.json").exists():
        raise ValueError(f"{directory} is a sweep; name one of the run directories inside it")
    config = runs.read_config(program, directory)
    results, _ = runs.evaluate_run(config, directory, model)
    print(reports.format_report(results, config, model))


def complete_directory(program: str, directory: Path) -> None:
    """Complete the run or sweep in `directory`, and print its results or how to resume it."""
    command = [Path(sys.argv[0]).name]
    if sys.argv[0].endswith(".py"):
        command = ["python", *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]]
    advice = f"resume with: {shlex.join([*command, '--resume', str(directory)])}"
    try:
        if (directory / "sweep.json").exists():
            report_sweep(sweeps.resume_sweep(sys.modules[program], directory), directory, advice)
        else:
            results = runs.resume(sys.modules[program], directory)
            print(reports.format_report(results, runs.read_config(program, directory)))
            print(f"Trained in {results['train_seconds']:.1f} s. Run directory: {directory}")
    except KeyboardInterrupt:
        raise KeyboardInterrupt(advice) from None
    except files.WriteError as error:
        raise files.WriteError(f"{error}; fix that, then {advice}") from None


def report_sweep(results: dict[str, Results], directory: Path, advice: str) -> None:
    """Print the summary of a sweep's `results`. If a run failed, exit with 1 and `advice`."""
    keys = [key for key in SUMMARY_KEYS if any(key in result for result in results.values())]
    print(f"{sweeps.summary(results, keys)}\nSweep directory: {directory}")
    errors = [str(result["error"]) for result in results.values() if "error" in result]
    if any("diverged" not in error for error in errors):
        sys.exit(f"some runs failed; fix the causes above, then {advice}")
    if errors:
        sys.exit("some runs diverged, and resuming cannot fix that; start a new sweep")


# The commands that do not train


def create_leaderboard_parser(description: str, benchmark: str | None) -> Parser:
    """Return a parser with a leaderboard's flags. If `benchmark` is None, that flag is required."""
    parser = Parser(description=description)
    add = parser.add_argument
    add("--benchmark", choices=RULES, default=benchmark, required=not benchmark, help="Rule set.")
    add("--robot", choices=ROBOTS, default="pendubot", help="Robot, which sets the driven joint.")
    add("--model", type=parse_value, metavar="JSON|FILE", help="Changes to the robot, in SI units.")
    return parser


@exit_on_error()
def show_lqr() -> None:
    """Print the gain, poles and region of attraction of a robot's LQR."""
    parser = create_leaderboard_parser(str(show_lqr.__doc__), "v1")
    for name, term in ("q-angle", "angle errors"), ("q-speed", "speeds"), ("r", "torque"):
        parser.add_argument(f"--{name}", type=float, metavar="X", help=f"Weight on the {term}.")
    flags = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
    config = swingup.Config(**flags, take_over=1)  # It validates the flags, and adds the defaults.
    regulator = swingup.Task(config).regulator
    A, B = lqr.linearise(config.model)

    np.set_printoptions(precision=4, suppress=True, linewidth=100)
    print(f"q_angle = {config.q_angle:.4g}, q_speed = {config.q_speed:.4g}, r = {config.r:.4g}")
    print(f"gain K (u = -K e)\n{regulator.K}\ncost-to-go S\n{regulator.S}")
    print(f"open-loop poles    {np.sort(np.linalg.eigvals(A))}")
    print(f"closed-loop poles  {np.sort(np.linalg.eigvals(A - B @ regulator.K))}")
    print("region of attraction, estimated with the motor limit:")
    for success_rate in 0.99, 0.75, 0.5:
        level = regulator.estimate_region_of_attraction(success_rate)
        print(f"  {success_rate:.0%} of the states with e'Se = {level:.3g} converge")


@exit_on_error()
def score_files() -> None:
    """Score and rank trajectory files by RealAIGym's rules."""
    parser = create_leaderboard_parser(str(score_files.__doc__), None)
    parser.add_argument("files", nargs="+", metavar="FILE.csv", help="Trajectory files to score.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object per file.")
    args = parser.parse_args()
    robot, benchmark, model = get_leaderboard(args.robot, args.benchmark, args.model)

    scored = []
    for path in args.files:
        try:
            scored.append((path, realai.score_file(path, benchmark, robot, model)))
        except (ValueError, OSError) as error:
            print(f"{parser.prog}: {error}", file=sys.stderr)
    scored.sort(key=lambda item: -item[1]["score"])
    results = [{"file": path, **performance} for path, performance in scored]
    if args.json:
        sys.stdout.writelines(json.dumps(result) + "\n" for result in results)
    elif results:
        keys = ["file", "score", *RULES[benchmark].criteria, "peak_speed", "peak_turns", "balanced"]
        rows = [[rank, *map(r.get, keys), r["reason"]] for rank, r in enumerate(results, 1)]
        print(reports.format_table([["rank", *keys], *rows]))
    sys.exit(0 if len(results) == len(args.files) else 2)


@exit_on_error()
def draw_figures() -> None:
    """Redraw a run, compare runs, or plot and animate trajectory files with a robot's lengths."""
    import plots  # matplotlib is slow to import, and only this command needs it.
    from experiment import figures

    parser = create_leaderboard_parser(str(draw_figures.__doc__), "v1")
    parser.add_argument("paths", nargs="+", type=Path, help="Run directories, or CSV files.")
    parser.add_argument("--out", type=Path, metavar="FILE.png", help="Path of the figure.")
    args = parser.parse_args()
    paths: list[Path] = args.paths
    if args.out and args.out.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        raise ValueError(f"out: {args.out} must end in .png, .pdf, .svg or .jpg")

    file_paths = [path for path in paths if not path.is_dir()]
    if file_paths == paths:
        model = get_leaderboard(args.robot, args.benchmark, args.model).model
        out = args.out or (paths[0] if len(paths) == 1 else Path("comparison")).with_suffix(".png")
        figures.draw_trajectory_files(paths, (model.l1, model.l2), out)
        print(f"Figures: {out}, {out.with_suffix('.gif')}")
        return
    if file_paths:
        raise ValueError(f"{file_paths[0]} is not a directory; name only directories or only files")

    if (args.robot, args.benchmark, args.model) != ("pendubot", "v1", None):
        raise ValueError("robot, benchmark and model would have no effect; a run has its own")
    if figures.expand_sweeps(paths) == paths[:1] and not args.out:
        for name, write in figures.prepare_figures(paths[0]).items():
            files.write_atomically(paths[0] / name, write)
        print(f"Figures: {paths[0]}")
    else:
        out = args.out or (paths[0] if len(paths) == 1 else Path()) / "comparison.png"
        files.write_atomically(out, partial(plots.save, figures.compare_runs(paths)))
        print(f"Figure: {out}")
