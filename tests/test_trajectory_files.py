"""Reading trajectory files, and scoring only those that hold one complete episode."""

import json

import numpy as np
import pytest
from conftest import RecordingController, compute_energy_shaping_torque, run_command
from numpy.testing import assert_allclose

import lqr
import realai
from pendulum_rl import A0, GOAL, Trajectory, wrap_angle
from realaigym import trajectory_csv
from realaigym.simulation import collect_trajectories, simulate
from realaigym.trajectory_csv import read_trajectory, write_trajectory

CRITERION_BY_LABEL = {
    "Swingup Time": "swingup_time",
    "Energy": "energy",
    "Max. Torque": "max_torque",
    "Integrated Torque": "integrated_torque",
    "Torque Cost": "torque_cost",
    "Torque Smoothness": "torque_smoothness",
    "Velocity Cost": "velocity_cost",
    "RealAI Score": "score",
    "Swingup Success": "balanced",
}
HEADER = ",".join(trajectory_csv.COLUMNS)
VALID_CSV = (
    f"{HEADER}\n0.0,0.0,0.0,1.5,0.5,2.0,0.0\n2.0,3.1,0.0,0.0,0.0,-1.0,0.0\n10.0,3.1,0,0,0,0,0\n"
)


def parse_csv_text(tmp_path, text):
    path = tmp_path / "run.csv"
    path.write_bytes(text.encode())
    return np.column_stack(read_trajectory(path)).tolist()


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        VALID_CSV.upper(),
        VALID_CSV.replace(",", ", "),
        VALID_CSV.replace(",", "\t"),
        VALID_CSV.replace(",", ";").replace(".", ","),
        VALID_CSV.replace("_meas", "").replace("_con", ""),
        VALID_CSV.replace("\n", ",note\n"),
        VALID_CSV.replace("\n", ",\n"),
        VALID_CSV.replace("\n", "\n\n,,,\n"),
        VALID_CSV.replace("time", "Time [s]").replace("vel_meas1", "vel_meas1 (rad/s)"),
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        "Trial 3, swing-up time; fine\n\n" + VALID_CSV,
        "\n".join(",".join(line.split(",")[::-1]) for line in VALID_CSV.splitlines()),
    ],
)
def test_read_trajectory_accepts_format_variants(tmp_path, text):
    expected = [[0, 0, 0, 1.5, 0.5, 2, 0], [2, 3.1, 0, 0, 0, -1, 0], [10, 3.1, 0, 0, 0, 0, 0]]
    assert parse_csv_text(tmp_path, text) == expected


@pytest.mark.parametrize(
    "text, message",
    [
        (VALID_CSV.replace("vel_meas2", "other"), "line 1: column vel_meas2 or vel2 is missing"),
        (
            VALID_CSV.replace("pos_meas2", "pos_meas1"),
            "line 1: column pos_meas1 or pos1 is repeated",
        ),
        (VALID_CSV.replace("pos_meas1", "pos1 [deg]"), "line 1: the unit of .*deg.* must be rad"),
        (VALID_CSV.replace("time", "time (ms)"), "line 1: the unit of .*ms.* must be s"),
        (VALID_CSV.replace("1.5", ""), "line 2: vel_meas1 is empty"),
        ("title\n" + VALID_CSV.replace("-1.0", "nan"), "line 4: tau_con1 is 'nan'"),
        (VALID_CSV.replace("10.0", "1.0"), "line 4: time decreases"),
        (VALID_CSV.replace("1.5", "1,5"), "line 2: 8 cells under 7"),
        (VALID_CSV.replace(",", ";").replace("1.5", "1,500"), "line 2: numbers use both"),
        (HEADER, "fewer than two rows"),
        ("", "no column names"),
    ],
)
def test_read_errors_name_the_file_line_and_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"run.csv.*{message}"):
        parse_csv_text(tmp_path, text)


def test_file_over_the_size_limit_is_rejected(tmp_path):
    with (path := tmp_path / "big.csv").open("wb") as file:
        file.truncate(int(trajectory_csv.MAX_FILE_SIZE) + 1)
    with pytest.raises(ValueError, match="limit of 100 MB"):
        read_trajectory(path)


def test_published_files_give_their_published_criteria(reference_directory):
    for name, case in json.loads((reference_directory / "expected.json").read_text())[
        "trajectories"
    ].items():
        actual = realai.score_file(
            reference_directory / "trajectories" / name, case["benchmark"], case["robot"]
        )
        for label, value in case["published"].items():
            assert_allclose(
                actual[CRITERION_BY_LABEL[label.split("[")[0].strip()]], value, rtol=0, atol=1e-9
            )


@pytest.fixture(scope="module")
def swing_up():
    """A valid trajectory: energy shaping, then the LQR."""

    regulator = lqr.Regulator(A0, **lqr.DEFAULTS["pendubot", "v1"], take_over=4)
    controller = lqr.HandOver(
        RecordingController(compute_energy_shaping_torque), regulator, blend=0.03
    )
    return collect_trajectories(simulate(controller, A0, np.zeros((1, 4))))[0]


@pytest.fixture
def score_variant(swing_up, tmp_path):
    """A function that scores `swing_up` after an edit to its (time, state, torque)."""

    def score_edited(edit=lambda *columns: columns, **options):
        write_trajectory(tmp_path / "run.csv", Trajectory(*edit(*swing_up)))
        return realai.score_file(tmp_path / "run.csv", **{"benchmark": "v1"} | options)

    return score_edited


def select_rows(mask):
    return lambda t, x, u: (t[mask(t)], x[mask(t)], u[mask(t)])


def remove_rows(t, x, u):
    """Remove rows, and renumber the time so that it has no gap."""
    mask = (t < 0.1) | (t > 1.0)
    return t[: mask.sum()], x[mask], u[mask]


@pytest.mark.parametrize(
    "edit, cause",
    [
        (select_rows(lambda t: (t == 0) | (t > 1.6)), "gap from 0 to 1.602 s"),
        (select_rows(lambda t: t > 1.6), "time starts at 1.602"),
        (remove_rows, "rows are missing"),
        (lambda t, x, u: (t, 0 * x + GOAL, 0 * u), "convention"),
        (lambda t, x, u: (t, x - GOAL, u), "convention"),
        (lambda t, x, u: (1000 * t[:50], x[:50], u[:50]), "must be seconds"),
        (lambda t, x, u: (t / 2, x, u), "the units are s"),
        (lambda t, x, u: (t, np.degrees(x), u), "degrees"),
        (lambda t, x, u: (t, x * (57.3, 57.3, 1, 1), u), "degrees"),
        (lambda t, x, u: (t, x * (1, 1, 0, 0), u), "speeds are 0 times"),
        (lambda t, x, u: (t, x, 0 * u), "0 J of work"),
        (lambda t, x, u: (t, x, u / 2), "J of work"),
        (lambda t, x, u: (t, x, -u), "J of work"),
        (lambda t, x, u: (t, x / (2 * np.pi), u), "revolutions"),
        (lambda t, x, u: (t, x / (2 * np.pi, 2 * np.pi, 1, 1), u), "rad"),
        (select_rows(lambda t: (t < 1) | (t > 1.07)), "gap from 0.998"),
        (lambda t, x, u: (t, x, 1000 * u), "the unit is Nm"),
        (lambda t, x, u: (t, x, u[:, ::-1]), "use --robot acrobot"),
    ],
)
def test_score_file_rejects_inconsistent_trajectories_with_the_cause(score_variant, edit, cause):
    with pytest.raises(ValueError, match=f"run.csv: .*{cause}"):
        score_variant(edit)


@pytest.mark.parametrize(
    "edit",
    [
        lambda t, x, u: (t, np.hstack([wrap_angle(x[:, :2]), x[:, 2:]]), u),
        lambda t, x, u: (t + 0.002, x, u),
        lambda t, x, u: (t, x, u + (0, 0.01)),
        lambda t, x, u: (np.where(t == 1, 0.998, t), x, u),
        select_rows(lambda t: np.arange(len(t)) % 7 != 3),
    ],
    ids=["wrapped", "late", "both joints", "repeated time", "uneven"],
)
def test_score_file_accepts_valid_trajectory_variants(score_variant, edit):
    assert score_variant(edit)["score"] == pytest.approx(score_variant()["score"], abs=1e-3)


def test_noisy_wrapped_log_at_50_hz_and_jittered_log_at_20_hz_are_scored(score_variant):
    rng = np.random.default_rng(0)

    def add_angle_noise(t, x, u):
        angles = wrap_angle(x[::10, :2] + rng.normal(0, 4e-4, (500, 2)))
        return t[::10], np.hstack([angles, x[::10, 2:]]), u[::10]

    def add_jitter(t, x, u):
        return t[::25] + rng.uniform(-3e-4, 3e-4, 200), x[::25], u[::25]

    for edit, stride in (add_angle_noise, 10), (add_jitter, 25):
        expected = score_variant(lambda t, x, u, k=stride: (t[::k], x[::k], u[::k]))
        assert score_variant(edit)["score"] == pytest.approx(expected["score"], abs=1e-3)


@pytest.mark.parametrize("start_time", [1.8e9, 5321.4])
def test_absolute_time_stamps_give_the_same_score(score_variant, start_time):
    result = score_variant(lambda t, x, u: (t + start_time, x, u))
    assert result["score"] == pytest.approx(score_variant()["score"], abs=1e-6)


def test_last_line_is_complete_or_dropped_wherever_it_is_cut(tmp_path):
    text = f"{HEADER}\n0,0,0,0,0,0,1.25e-13\n1,0,0,0,0,0,-2.25e-13\n"
    last_line = "2,0,0,0,0,0,-3.25e-13"
    for length in range(len(last_line)):
        assert parse_csv_text(tmp_path, text + last_line[:length]) == parse_csv_text(tmp_path, text)
    assert parse_csv_text(tmp_path, text + last_line)[-1] == [2, 0, 0, 0, 0, 0, -3.25e-13]


def test_published_v3_hardware_log_gives_its_published_score(reference_directory):
    path = reference_directory / "trajectories" / "pendubot_v3_hardware_vimppi.csv"
    assert realai.score_file(path, "v3-hardware")["score"] == pytest.approx(0.294465, abs=1e-6)


def test_v3_hardware_allows_a_long_first_step_and_needs_no_reset_schedule(score_variant):
    def extend_to_60_s(t, x, u):
        rows = np.minimum(np.arange(29_500), len(t) - 1)
        return np.append(0, 1 + 0.002 * np.arange(1, 29_500)), x[rows], u[rows]

    result = score_variant(extend_to_60_s, benchmark="v3-hardware")
    assert (58 - score_variant()["swingup_time"]) / 60 < result["score"] < 59 / 60
    with pytest.raises(ValueError, match="no reset near .* v3-hardware"):
        score_variant(extend_to_60_s, benchmark="v3")


def test_truncated_trajectory_scores_zero_with_the_reason(score_variant):
    result = score_variant(select_rows(lambda t: t <= 1.2))
    assert (result["score"], result["reason"]) == (0, "the trajectory ends at 1.2 s, before 9.9 s")


def test_score_file_uses_the_link_lengths_of_the_model(score_variant):
    assert (
        score_variant(model={"l1": 0.05, "l2": 0.45})["swingup_time"]
        != score_variant()["swingup_time"]
    )


def test_command_ranks_files_and_continues_after_an_invalid_one(swing_up, tmp_path):
    write_trajectory(tmp_path / "trajectory.csv", swing_up)
    lines = (tmp_path / "trajectory.csv").read_text().splitlines()
    for name, content in ("short", lines[:600]), ("invalid", lines[1:]), ("complete", lines):
        (tmp_path / name).write_text("\n".join(content))
    flags = "--benchmark", "v1", "--json", "--model", '{"g": 9.8, "gr": 6, "tl1": 6, "tl2": 0}'
    process = run_command("realai.py", "short", "invalid", "complete", *flags, cwd=tmp_path)
    assert [json.loads(line)["file"] for line in process.stdout.splitlines()] == [
        "complete",
        "short",
    ]
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "--benchmark" in run_command("realai.py", "complete", cwd=tmp_path).stderr
