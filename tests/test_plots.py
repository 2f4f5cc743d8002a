import io
import shutil

import matplotlib
import numpy as np
import pytest
from conftest import ROOT, RecordingController, run_command
from PIL import Image

import plots
import realai
from experiment import figures, files
from pendulum_rl import Trajectory
from realaigym.trajectory_csv import write_trajectory


def create_rotation(duration, speed=1.0):
    t = np.arange(0, duration, 0.02)
    state = np.column_stack([speed * t, 0 * t, speed + 0 * t, 0 * t])
    return Trajectory(t, state, np.column_stack([1 + 0 * t, -2 + 0 * t]))


@pytest.fixture
def damper_results(short_evaluation):
    damper = RecordingController(lambda x, t: 0.1 - x[:, 2])
    return realai.performance(damper) | realai.robustness(damper)


def test_trajectory_figure_shows_all_rows_and_each_joints_torque():
    *_, first, second = plots.plot_trajectories({"": create_rotation(60)}).axes
    assert first.get_xlim()[1] > 59.9
    assert {*first.lines[0].get_ydata(), *second.lines[0].get_ydata()} == {1, -2}


def test_robustness_figure_accepts_realai_results(damper_results):
    bars, sweeps = plots.robustness(damper_results).axes
    assert len(bars.patches) == 5
    assert sum(len(line.get_xdata()) for line in sweeps.lines) == 14 * 21
    side_by_side = plots.robustness({"a": damper_results, "b": damper_results})
    assert len(side_by_side.axes[0].patches) == 10


def test_performance_figure_accepts_realai_results(damper_results):
    better = damper_results | {"score": 0.75}
    score_axes = plots.performance({"damper": damper_results, "better": better}).axes[0]
    assert [bar.get_width() for bar in score_axes.patches] == [0, 0.75]
    assert len(plots.performance(damper_results).axes) == 8


def test_robustness_figure_rejects_results_without_sweeps():
    with pytest.raises(ValueError, match="no sweeps"):
        plots.robustness({"score": 0.9})


def test_twelve_curves_have_distinct_styles():
    history = {"step": np.arange(3), "return": np.arange(3)}
    names = ["_old", *map(str, range(11))]
    figure = plots.learning_curves({name: [history] for name in names})
    assert [text.get_text().strip() for text in figure.legends[0].texts] == names
    assert len({(line.get_color(), line.get_linestyle()) for line in figure.axes[0].lines}) == 12


def test_user_matplotlib_settings_do_not_affect_the_gif(tmp_path):
    t = np.arange(0, 0.5, 0.02)
    motions = {"": plots.ArmMotion(t, np.column_stack([t, 0 * t]), t)}
    plots.animate_arms(tmp_path / "default.gif", motions, (1, 1))
    with matplotlib.rc_context({"savefig.transparent": True, "savefig.bbox": "tight"}):
        plots.animate_arms(tmp_path / "custom.gif", motions, (1, 1))
    assert (tmp_path / "custom.gif").read_bytes() == (tmp_path / "default.gif").read_bytes()


def test_command_overlays_and_animates_files_of_any_length(tmp_path):
    write_trajectory(tmp_path / "long.csv", create_rotation(60))
    write_trajectory(tmp_path / "short.csv", create_rotation(0.1, -1))
    assert run_command("plots.py", "long.csv", "short.csv", cwd=tmp_path).returncode == 0
    assert (tmp_path / "comparison.png").exists()
    with Image.open(tmp_path / "comparison.gif") as gif:
        assert 200 < gif.n_frames <= 300


def test_command_redraws_a_run(minimal_run, tmp_path):
    directory = shutil.copytree(
        minimal_run, tmp_path / "run", ignore=shutil.ignore_patterns("*.png")
    )
    assert run_command("plots.py", directory).returncode == 0
    for figure in minimal_run.glob("*.png"):
        assert (directory / figure.name).read_bytes() == figure.read_bytes()


def test_histories_with_different_steps_are_interpolated_or_rejected():
    first = {"step": np.array([10, 20, 30]), "return": np.array([10, 20, 30])}
    second = {"step": np.array([5, 20, 60]), "return": np.array([15, 60, 180])}
    (line,) = plots.learning_curves({"": [first, second]}).axes[0].lines
    assert line.get_xydata().tolist() == [[10, 20], [20, 40], [30, 60]]
    with pytest.raises(ValueError, match="do not overlap"):
        plots.learning_curves({"": [first, second | {"step": np.array([40, 50, 60])}]})


def test_compare_runs_accepts_strings_and_sweeps():
    sweep = str(ROOT / "tests" / "format2" / "sweep")
    for paths in [sweep + "/seed=0"], [sweep], sweep:
        assert plots.compare_runs(paths).axes[0].lines


def test_dollar_signs_in_labels_are_text_but_log_ticks_are_math(tmp_path):
    history = {"step": np.arange(3), "loss": 10.0 ** np.arange(3)}
    plots.save(plots.learning_curves({r"$\invalid$": [history]}), tmp_path / "label.png")
    figure = plots.create_figure(3, 3)
    figure.add_subplot(yscale="log").plot(history["loss"])
    plots.save(figure, tmp_path / "log.png")
    assert all(label.get_parse_math() for label in figure.axes[0].get_yticklabels())


def test_figure_has_the_png_representation_that_notebooks_display():
    png = plots.plot_trajectories({"": create_rotation(1)})._repr_png_()
    assert Image.open(io.BytesIO(png)).size == (1100, 650)


def test_learning_figure_shows_the_loss_mean_q_and_epsilon(default_run):
    history = files.read_history(default_run / "history.csv")
    curves = {
        axes.get_ylabel(): axes.lines[0].get_ydata()
        for axes in plots.learning_curves({"": [history]}).axes
    }
    assert curves["epsilon"] == pytest.approx([0.36] + [0.2] * 9)
    assert 0 < curves["mean Q"][0] < curves["mean Q"][-1] < 1
    assert 0 < curves["loss"].min() < curves["loss"].max() < 0.1


def test_value_slice_is_highest_on_the_way_to_upright(default_run):
    arrays = files.read_arrays(default_run / "evaluation.npz")
    value = arrays["value"]  # by speed and angle, with upright rest at the centre
    assert value[50, 50] > 0.8 > value[50, 0]
    assert value[60, 40] > value[40, 40]  # below the top: moving towards it, and away from it
    assert arrays["policy"].min() == -1 and arrays["policy"].max() == 1


def test_animation_shows_the_controller_that_computed_each_torque(default_run):
    arrays = files.read_arrays(default_run / "evaluation.npz")
    motions = figures.split_motion(arrays, joint=0)
    is_lqr = motions["LQR"].time >= arrays["hand_over"]
    assert 0 < is_lqr.mean() < 1
    assert np.array_equal(np.isnan(motions["DQN"].torque), is_lqr)
    assert np.array_equal(motions["LQR"].torque[is_lqr], arrays["torque"][: len(is_lqr), 0][is_lqr])


def test_legend_explains_the_range_and_the_optimum():
    history = {"episode": np.arange(3), "return": np.arange(3)}
    band, optimum = plots.learning_curves({"a": [history] * 2}, -137.6).legends[0].texts
    assert "range of 2" in band.get_text() and "random initial states" in optimum.get_text()


@pytest.mark.parametrize("history", [{"return": [1, 2]}, {"step": [1, 2], "returns": [1, 2]}])
def test_history_without_an_x_axis_or_a_known_column_is_rejected(history):
    with pytest.raises(ValueError, match="needs an x column, then one of return"):
        plots.learning_curves({"": [history]})
