"""Element-wise functions, as transformers writes them and as fused kernels run them."""

from trainplan_service.core.models.description import BYTE, FULL, Tensor
from trainplan_service.core.models.graph import Graph

# By their names in transformers' ACT2FN, and by what their backward needs.
SAVES_OUTPUT = {"relu", "tanh", "sigmoid"}
SAVES_INPUT = {"gelu", "gelu_pytorch_tanh", "silu", "swish", "mish", "leaky_relu", "relu6"}
UNFUSED = {"gelu_new", "gelu_fast", "gelu_python", "gelu_accurate", "quick_gelu", "relu2", "xielu"}
ACTIVATIONS = SAVES_OUTPUT | SAVES_INPUT | UNFUSED


def activation(g: Graph, x: Tensor, name: str) -> Tensor:
    if name in SAVES_OUTPUT:
        return g.op(x, saves_output=True)
    if name == "xielu":
        return _xielu(g, x)
    if name in SAVES_INPUT or g.recipe.fused_kernels:
        return g.op(x, saves=(x,))
    if name == "quick_gelu":  # x * sigmoid(1.702 x)
        return g.multiply(x, g.op(g.op(x), saves_output=True))
    if name == "relu2":
        rectified = g.upcast(g.op(x, saves_output=True))
        squared = g.op(rectified, saves=(rectified,), backward_temporaries=2)
        g.release(x)
        return squared
    return _gelu_new(g, x)  # It holds the most of the other GELUs, so it stands for them all.


def _xielu(g: Graph, x: Tensor) -> Tensor:
    """where(x > 0, a x x + c x, (expm1(min(x, eps)) - x) b + c x), with a learned a and b.

    Under autocast, softplus makes a and b fp32, and so both branches.
    """
    wide = FULL if g.recipe.autocast else x.element_bytes
    is_positive = g.new(Tensor(x.scale, x.width, BYTE))
    scaled = g.op(x, saves=(x,), weight=g.vector(1), element_bytes=wide, backward_temporaries=int(g.trains_base))
    positive = g.op(g.multiply(scaled, x), g.op(x))
    exponential = g.op(g.upcast(g.op(x, saves=(x,), backward_temporaries=1)), saves_output=True)
    difference = g.op(exponential, x)
    saved = (difference,) if g.trains_base else ()
    negative = g.op(g.op(difference, saves=saved, weight=g.vector(1), backward_temporaries=len(saved)), g.op(x))
    return g.op(positive, negative, is_positive, saves=(is_positive,))


def _gelu_new(g: Graph, x: Tensor) -> Tensor:
    """0.5 x (1 + tanh(c (x + 0.044715 x^3))), one kernel at a time."""
    half_of_x = g.op(x)
    wide = g.upcast(x)
    cube = g.op(wide, saves=(wide,), backward_temporaries=2)
    argument = g.op(x, cube, kernels=2)
    tanh = g.op(argument, saves_output=True)
    return g.multiply(half_of_x, g.op(tanh))


def gate(g: Graph, gates: Tensor, values: Tensor, name: str) -> Tensor:
    """activation(gates) * values. A fused kernel does not save the activation, but recomputes it."""
    if g.recipe.fused_kernels:
        return g.op(gates, values, saves=(gates, values), backward_temporaries=1)
    return g.multiply(activation(g, gates, name), values)


def gate_halves(g: Graph, both: Tensor, name: str) -> Tensor:
    """The same, where one matmul gave both halves."""
    gates = g.view(both, both.width // 2)
    values = g.view(both, both.width // 2)
    return gate(g, gates, values, name)


def soft_cap(g: Graph, x: Tensor) -> Tensor:
    """cap * tanh(x / cap)"""
    divided = g.op(x)
    tanh = g.op(divided, saves_output=True)
    return g.op(tanh)


def softmax(g: Graph, x: Tensor) -> Tensor:
    """CUDA's backward kernel first makes the product of the gradient and the output."""
    return g.op(x, saves_output=True, backward_temporaries=1)
