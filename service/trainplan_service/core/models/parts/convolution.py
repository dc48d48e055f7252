"""The short causal convolution of recurrent layers, which mixes each channel along a few tokens."""

from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.parts.activations import activation


def causal_convolution(g: Graph, x: Tensor, kernel: int, bias: bool = False, then: str | None = None) -> Tensor:
    """transformers' causal_conv1d_fn. x is first cast to the weight's dtype, and autocast casts it back.

    `then` is an activation. causal-conv1d's kernel applies that too, and saves only its input.
    """
    weight = g.vector(x.width * (kernel + 1 if bias else kernel))
    if g.recipe.recurrent_kernels:
        return g.op(x, saves=(x,), weight=weight)
    source = g.for_matmul(g.cast(x, g.recipe.bytes_per("others")))
    convolved = g.op(source, saves=(source,), weight=weight)
    return g.cast(activation(g, convolved, then) if then else convolved, x.element_bytes)
