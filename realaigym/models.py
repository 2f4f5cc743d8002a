"""Variants of a robot's model: from the keys of RealAIGym's parameter files, or at random."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from dqn import validate_number
from pendulum_rl import ROBOTS, Array, DoublePendulum

# A model as a user gives it; see `resolve_model`.
Model = DoublePendulum | Mapping[str, float] | str | Path | None

MAX_PASSIVE_TORQUE = 0.5  # Nm, which the hardware rules allow for friction compensation
CASED_KEYS = {"i1": "I1", "i2": "I2", "ir": "Ir"}
POSITIVE_FIELDS = ("l1", "l2", "r1", "r2", "m1", "m2", "I1", "I2", "g", "max_torque")


def get_torque_limit_fields(joint: int) -> dict[str, str]:
    """Map the files' keys tl1 and tl2 to `DoublePendulum`'s fields, for the driven `joint`."""
    return {f"tl{joint + 1}": "max_torque", f"tl{2 - joint}": "passive_torque"}


def get_parameters(model: DoublePendulum) -> dict[str, object]:
    """Return the parameters of `model` in SI units, under the keys of a parameter file."""
    parameters = asdict(model)
    for key, field in get_torque_limit_fields(model.joint).items():
        parameters[key] = parameters.pop(field)
    return parameters


def read_parameter_file(path: Path, joint: int) -> dict[str, float]:
    """Return the parameters in the JSON or YAML file `path`, for a robot that drives `joint`.

    Such a file gives both motors' physical limits, so the passive one is reduced to the rules'.
    """
    try:
        if path.suffix.lower() in (".yml", ".yaml"):
            import yaml

            content = yaml.safe_load(path.read_bytes())
        else:
            content = json.loads(path.read_bytes())
    except ImportError:
        raise ValueError(f"model: {path} needs the yaml extra; run `pip install pyyaml`") from None
    except Exception as error:  # Each parser has its own exception types.
        cause = " ".join(str(error).split())
        raise ValueError(f"model: cannot read {path} as a parameter file: {cause}") from None
    if not isinstance(content, dict):
        raise ValueError(f"model: {path} contains no mapping of parameter names to values")
    parameters = {}
    for key, value in content.items():
        try:  # PyYAML returns an exponent without a decimal point, such as 1e-5, as a string.
            parameters[str(key).lower()] = float(str(value))
        except ValueError:
            raise ValueError(f"model: {key} in {path} must be a number, got {value!r}") from None
    if (key := f"tl{2 - joint}") in parameters:
        parameters[key] = min(parameters[key], MAX_PASSIVE_TORQUE)
    return {CASED_KEYS.get(name, name): value for name, value in parameters.items()}


def resolve_model(base: DoublePendulum, model: object) -> DoublePendulum:
    """Return `base` with the changes in `model`: a dict, a file's path, a whole model, or None."""
    if model is None:
        return base
    if isinstance(model, str | Path) and not str(model).startswith("{"):  # else malformed JSON
        model = read_parameter_file(Path(model), base.joint)
    if isinstance(model, DoublePendulum):
        model = get_parameters(model)
    if not isinstance(model, Mapping):
        raise ValueError(
            f"""model must be a path, or JSON such as '{{"m2": 0.7}}', got {model!r}"""
        )

    keys = get_parameters(base)
    changes = {}
    for key, value in model.items():
        if key not in keys:
            raise ValueError(f"model: unknown key {key!r}; the keys are {', '.join(keys)}")
        field = get_torque_limit_fields(base.joint).get(key, key)
        minimum = 1e-9 if field in POSITIVE_FIELDS else 0
        changes[field] = validate_number(f"model: {key}", value, float, minimum, 1e6)
    if changes.pop("joint", base.joint) != base.joint:
        raise ValueError(f"model: the {ROBOTS[base.joint]} needs joint={base.joint}")

    resolved = replace(base, **changes)  # type: ignore[arg-type]
    if resolved.min_inertia <= 0:
        raise ValueError("model: I1 and I2 are too small; they are inertias about the joints")
    return resolved


def sample_models(
    model: DoublePendulum, rng: Generator, n: int, mass_error: float, friction_error: float = 0.0
) -> DoublePendulum:
    """Return a batch of `n` models with uniform relative errors in the parameters of `model`.

    `mass_error` bounds them for masses, centres and inertias, and `friction_error` for friction.
    """

    def scale_masses(factors: Array) -> DoublePendulum:
        nominal = np.array([model.m1, model.m2, model.r1, model.r2, model.I1, model.I2])
        m1, m2, r1, r2, I1, I2 = nominal[:, None] * factors
        return replace(model, m1=m1, m2=m2, r1=r1, r2=r2, I1=I1, I2=I2)

    factors = rng.uniform(1 - mass_error, 1 + mass_error, (6, n))
    # Independent errors can make the mass matrix nearly singular. Use the nominal model there.
    is_physical = scale_masses(factors).min_inertia > 0.3 * model.min_inertia
    models = scale_masses(np.where(is_physical, factors, 1.0))
    if not model.has_friction:
        return models
    friction = np.array([[model.b1], [model.b2], [model.cf1], [model.cf2]])
    b1, b2, cf1, cf2 = friction * rng.uniform(1 - friction_error, 1 + friction_error, (4, n))
    return replace(models, b1=b1, b2=b2, cf1=cf1, cf2=cf2)


def smooth_friction(model: DoublePendulum, dt: float) -> DoublePendulum:
    """Return `model` with a `sharpness` low enough for stable integration in steps of `dt` s.

    Coulomb friction is nearly discontinuous at zero speed, where long steps would oscillate.
    """
    friction = np.maximum(np.abs(model.cf1), np.abs(model.cf2))
    max_deceleration = np.max(friction / model.min_inertia)
    if model.sharpness * max_deceleration * dt < 2:
        return model
    return replace(model, sharpness=2 / (max_deceleration * dt))
