"""Norms. The RMS norms differ in the dtype in which they multiply by their weight, and so in what they save."""

from typing import Protocol

from trainplan_service.core.models.description import FULL, Tensor, Weight
from trainplan_service.core.models.graph import Graph


class Norm(Protocol):
    def __call__(self, g: Graph, x: Tensor, weights: int | None = None) -> Tensor:
        """`weights` is the size of its weight, where that is one head's width and not x's."""


def llama_norm(g: Graph, x: Tensor, weights: int | None = None) -> Tensor:
    """weight * normalize(x.float()).to(x.dtype)"""
    weight = g.vector(weights or x.width, kind="norms")
    if g.recipe.fused_kernels:
        return _one_kernel(g, x, weight)
    return times_weight(g, g.cast(normalize(g, x), x.element_bytes), weight)


def gemma_norm(g: Graph, x: Tensor, weights: int | None = None) -> Tensor:
    """(weight * normalize(x.float())).to(x.dtype)"""
    weight = g.vector(weights or x.width, kind="norms")
    if g.recipe.fused_kernels:
        return _one_kernel(g, x, weight)
    return g.cast(times_weight(g, normalize(g, x), weight), x.element_bytes)


def t5_norm(g: Graph, x: Tensor, weights: int | None = None) -> Tensor:
    """weight * normalize(x).to(weight.dtype). Only the variance is taken in fp32, so x is saved in both forms."""
    weight = g.vector(weights or x.width, kind="norms")
    if g.recipe.fused_kernels:
        return _one_kernel(g, x, weight)
    return times_weight(g, g.cast(normalize(g, x, also_saves=(x,)), g.recipe.bytes_per("norms")), weight)


def olmo_norm(g: Graph, x: Tensor, weights: int | None = None) -> Tensor:
    """layer_norm(x.float()).to(x.dtype), with no weight."""
    wide = g.cast(x, FULL)
    return g.cast(g.op(wide, saves=(wide,)), x.element_bytes)


def cohere_norm(g: Graph, x: Tensor, weights: int | None = None) -> Tensor:
    """A layer norm with no bias, in plain operations on fp32. It subtracts the mean twice, and saves both results."""
    weight = g.vector(weights or x.width, kind="norms")
    if g.recipe.fused_kernels:
        return _one_kernel(g, x, weight)
    wide = g.cast(x, FULL)
    for_variance = g.op(wide)
    variance = g.op(for_variance, saves=(for_variance,), width=0, kernels=2)
    centered = g.op(wide)
    normed = g.op(centered, variance, saves=(centered,), backward_temporaries=1)
    return g.cast(times_weight(g, normed, weight), x.element_bytes)


def weightless_norm(g: Graph, x: Tensor, weights: int | None = None) -> Tensor:
    """normalize(x.float()).to(x.dtype)"""
    return g.cast(normalize(g, x), x.element_bytes)


def layer_norm(g: Graph, x: Tensor, weights: int | None = None, *, bias: bool = True) -> Tensor:
    if not g.recipe.fused_kernels:
        x = g.upcast(x)
    width = weights or x.width
    return _one_kernel(g, x, g.vector(2 * width if bias else width, kind="norms"))


def normalize(g: Graph, x: Tensor, also_saves: tuple[Tensor, ...] = ()) -> Tensor:
    """x * rsqrt(mean(x^2)), in fp32.

    The square's backward makes four tensors of x's size, while the product's gradient waits. Two of those five are
    counted as the operation's own gradients. An fp32 stream has a gradient already, which the product's is added to.
    """
    wide = g.cast(x, FULL)
    return g.op(wide, saves=(wide, *also_saves), backward_temporaries=2 if wide is x else 3, kernels=2)


def times_weight(g: Graph, normed: Tensor, weight: Weight) -> Tensor:
    element_bytes = max(normed.element_bytes, g.recipe.bytes_per("norms"))
    if weight.trained:  # The weight's gradient is a product of the output's size, which is then summed.
        return g.op(normed, saves=(normed,), backward_temporaries=1, weight=weight, element_bytes=element_bytes)
    return g.op(normed, weight=weight, element_bytes=element_bytes)


def _one_kernel(g: Graph, x: Tensor, weight: Weight) -> Tensor:
    return g.op(x, saves=(x,), weight=weight)
