"""Two subclasses of `dqn.MLP` that encode prior knowledge of the swing-up."""

from dataclasses import dataclass

import numpy as np

from dqn import MLP, Array


@dataclass(eq=False)
class MirroredMLP(MLP):
    """A network with Q(s, a) = Q(mirrored s, opposite a), which learns only half of the states.

    A state in the other half is mirrored, and its action values are reversed. The actions must
    therefore be sorted, and symmetric about 0.
    """

    signs: Array  # (inputs,): -1 for each input that mirroring negates, and 1 for the others

    def forward(self, x: Array) -> tuple[Array, list[Array]]:
        """As `MLP.forward`. The list starts with the (n, 1) mask of mirrored rows."""
        index = self.signs.argmin()  # The sign of the first negated input defines the two halves.
        is_mirrored = x[:, [index]] < 0
        q, layer_inputs = super().forward(np.where(is_mirrored, x * self.signs, x))
        return np.where(is_mirrored, q[:, ::-1], q), [is_mirrored, *layer_inputs]

    def backward(self, layer_inputs: list[Array], d_output: Array) -> Array:
        """As `MLP.backward`, with `d_output` reversed in the mirrored rows."""
        is_mirrored, *layer_inputs = layer_inputs
        return super().backward(layer_inputs, np.where(is_mirrored, d_output[:, ::-1], d_output))


@dataclass(eq=False)
class MLPWithHead(MLP):
    """A network whose last layer gives the coefficients of fixed basis functions of the action."""

    head: Array  # (coefficients, actions), one basis function per row

    def forward(self, x: Array) -> tuple[Array, list[Array]]:
        """As `MLP.forward`, with the output multiplied by `head`."""
        coefficients, layer_inputs = super().forward(x)
        return coefficients @ self.head, layer_inputs

    def backward(self, layer_inputs: list[Array], d_output: Array) -> Array:
        """As `MLP.backward`, with `d_output` first propagated through `head`."""
        return super().backward(layer_inputs, d_output @ self.head.T)


def create_quadratic_network(sizes: list[int], levels: Array, rng: np.random.Generator) -> MLP:
    """Return a network of layer `sizes` whose values are quadratic in the (actions,) `levels`.

    One transition then updates the values of all actions. The linear and quadratic terms are scaled
    by 0.1, because one action has little effect on the value.
    """
    head = np.array([levels**0, 0.1 * levels, 0.1 * levels**2], np.float32)
    body = MLP.initialise([*sizes[:-1], len(head)], rng)
    # Optimistic initialisation (Q = 0.5). With Q = 0, most early targets are 0, and ReLUs die.
    w, b = body.get_layers()[-1]
    w *= 0.1
    b[0] = 0.5
    return MLPWithHead(body.sizes, body.theta, head)
