"""The five files stand alone, and imports run one way."""

import ast
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest
from conftest import ROOT, run_command

FIVE_FILES = ["pendulum_rl", "dqn", "actor_critic", "lqr", "plots"]
LAYERS = dict.fromkeys(FIVE_FILES, 0) | {"realaigym": 1, "realai": 2, "swingup": 3, "experiment": 4}
PATHS = [*ROOT.glob("*.py"), *(path for name in LAYERS for path in (ROOT / name).glob("*.py"))]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PATHS
}
OPTIONAL_IMPORTS = {"plots": "matplotlib", "realaigym.models": "yaml"}
OPTIONAL_IMPORTS |= dict.fromkeys(["dqn", "actor_critic", "swingup.gymnasium_env"], "gymnasium")

USER_ENVIRONMENT = """
import numpy as np
import dqn

class Bandit:
    actions = 2
    observation = np.eye(2)

    def step(self, actions):
        return self.observation, 1.0 * (actions == [1, 0]), np.zeros(2)

Q = dqn.learn(Bandit(), dqn.Hyperparameters(epochs=1, initial_samples=10))
print(Q(np.eye(2)).round(1).clip(0).tolist() == [[0, 1], [1, 0]])
"""
FIVE_FILE_PROGRAM = """
import numpy as np
import actor_critic, dqn, lqr, pendulum_rl, plots

A, B = lqr.linearise(pendulum_rl.MODELS["pendubot", "v1"])
K, S = lqr.lqr(A, B, np.diag([1.92, 1.92, 0.3, 0.3]), 0.82)
agent = actor_critic.train(actor_critic.Config(episodes=40))
plots.save(plots.learning_curves({"": [{"step": np.arange(3), "return": np.arange(3)}]}), "a.png")
print(K.round(2).tolist(), agent.theta.any())
"""


def find_imports(statements):
    """Yield each module that `statements` import, inside functions and by import_module too."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (arg.value for arg in node.args if isinstance(arg, ast.Constant))


def get_imports(module):
    """Return the imports of `module`, without a root file's final __getattr__ and main block."""
    statements = ast.parse(MODULES[module].read_text()).body
    if MODULES[module].parent == ROOT:
        if ast.unparse(statements[-1]).startswith("if __name__ == '__main__'"):
            statements.pop()
        if module in FIVE_FILES and getattr(statements[-1], "name", "") == "__getattr__":
            statements.pop()
    return set(find_imports(statements))


def run_in_isolation(directory, modules, program):
    """Run `program` beside copies of `modules`, with the project's other code unavailable."""
    for module in modules:
        shutil.copy(MODULES[module], directory)
    blocked = ["gymnasium", *LAYERS.keys() - set(modules)]  # An installation would supply them.
    program = f"import sys; sys.modules.update(dict.fromkeys({blocked}))\n{program}"
    return subprocess.check_output([sys.executable, "-E", "-c", program], cwd=directory, text=True)


def test_packaged_root_modules_are_the_five_files_and_realai():
    assert (
        '["actor_critic", "dqn", "lqr", "pendulum_rl", "plots", "realai"]'
        in (ROOT / "pyproject.toml").read_text()
    )


@pytest.mark.parametrize("module", [name for name in MODULES if name.split(".")[0] in LAYERS])
def test_module_imports_only_its_own_and_lower_layers(module):
    packages = {name.split(".")[0] for name in get_imports(module)}
    layer = LAYERS[module.split(".")[0]]
    assert [name for name in packages & LAYERS.keys() if LAYERS[name] > layer] == []
    allowed = {"numpy", OPTIONAL_IMPORTS.get(module)}
    assert packages - LAYERS.keys() - sys.stdlib_module_names <= allowed


def test_imports_have_no_cycle():
    graph = {module: get_imports(module) & MODULES.keys() for module in MODULES}
    assert graph["dqn"] == set()
    assert "experiment.figures" in graph["experiment.runs"]  # an import inside a function
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_dqn_file_alone_learns_a_users_environment(tmp_path):
    assert run_in_isolation(tmp_path, ["dqn"], USER_ENVIRONMENT) == "True\n"


def test_five_files_alone_solve_the_lqr_train_and_plot(tmp_path):
    output = run_in_isolation(tmp_path, FIVE_FILES, FIVE_FILE_PROGRAM)
    assert output == "[[-28.14, -27.51, -6.64, -3.89]] True\n"
    assert (tmp_path / "a.png").exists()


def test_users_modules_do_not_shadow_the_projects(tmp_path):
    for name in "agent", "mlp", "recipes", "config", "tasks", "observer":
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    program = "import dqn, lqr; dqn.Config, dqn.load, lqr.Observer"
    env = {"PYTHONPATH": str(ROOT)}
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env).returncode == 0


def test_imports_load_no_package_and_do_not_change_the_environment():
    program = (
        "import os, sys; before = dict(os.environ); import dqn, lqr, actor_critic; "
        "optional = {'experiment', 'swingup', 'realaigym', 'plots', 'matplotlib'}; "
        "print(dict(os.environ) == before, optional & {*sys.modules})"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env={}, text=True)
    assert output == "True set()\n"


def test_edited_copy_of_dqn_runs_its_own_code_with_its_new_flag(tmp_path):
    source = MODULES["dqn"].read_text()
    field = '    margin: float = -1.0\n    """A new option."""\n'
    source = source.replace("    seed: Seed", field + "    seed: Seed")
    source = source.replace(
        "    target = target or", "    exit(str(hp.margin))\n    target = target or"
    )
    (tmp_path / "my_dqn.py").write_text(source)
    help_text = run_command(tmp_path / "my_dqn.py", "--help").stdout
    assert "A new option. Default: -1.0" in help_text
    process = run_command(tmp_path / "my_dqn.py", "--margin", 7, "--take-over", 1, cwd=tmp_path)
    assert process.stderr == "7.0\n"
