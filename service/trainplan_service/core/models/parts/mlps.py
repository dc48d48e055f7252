"""Dense MLPs. Each is a record of its sizes, which is called on a layer's normed input."""

from typing import NamedTuple

from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.parts.activations import activation, gate, gate_halves
from trainplan_service.core.models.parts.linear import linear


class GatedMlp(NamedTuple):
    """down(activation(gate(x)) * up(x))"""

    width: int
    activation: str
    bias: bool = False
    path: str = "mlp"

    def __call__(self, g: Graph, x: Tensor) -> Tensor:
        gates = linear(g, x, f"{self.path}.gate_proj", self.width, bias=self.bias)
        values = linear(g, x, f"{self.path}.up_proj", self.width, bias=self.bias)
        gated = gate(g, gates, values, self.activation)
        return linear(g, gated, f"{self.path}.down_proj", x.width, bias=self.bias, to_stream=True)


class JointGatedMlp(NamedTuple):
    """The same, with one matrix for gate and up."""

    width: int
    activation: str

    def __call__(self, g: Graph, x: Tensor) -> Tensor:
        both = linear(g, x, "mlp.gate_up_proj", 2 * self.width)
        return linear(g, gate_halves(g, both, self.activation), "mlp.down_proj", x.width, to_stream=True)


class PlainMlp(NamedTuple):
    """down(activation(up(x))), with biases."""

    width: int
    activation: str
    up_path: str
    down_path: str
    older_names: tuple[str, ...] = ()

    def __call__(self, g: Graph, x: Tensor) -> Tensor:
        up = linear(g, x, self.up_path, self.width, bias=True, older_names=self.older_names)
        activated = activation(g, up, self.activation)
        return linear(g, activated, self.down_path, x.width, bias=True, to_stream=True, older_names=self.older_names)
