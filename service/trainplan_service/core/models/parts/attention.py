"""Attention, by the kernel that transformers and PyTorch would pick on an Ampere or later GPU."""

from typing import Literal, NamedTuple

from trainplan_service.core.models.description import FULL, HALF, AttentionWork, Op, Tensor
from trainplan_service.core.models.dimensions import inner, scores, shared_scores
from trainplan_service.core.models.graph import Graph, factors_to_save
from trainplan_service.core.models.parts.activations import soft_cap, softmax

LARGEST_GROUPED_HEAD = 256  # Above this, transformers repeats the keys itself and does not pass enable_gqa.


class Heads(NamedTuple):
    total: int
    causal: bool = True
    window: int | None = None
    dropout: float = 0.0
    softmax: Literal["fp32", "plain", "sinks"] = "fp32"  # how the eager kernel takes it
    capped: bool = False
    position_bias: Literal["learned", "zeros"] | None = None  # T5 adds one for each head and pair of positions.
    head_major: bool = False  # The queries come from torch.cat, so flash's output needs a copy to be token-major.


def rotary(g: Graph, x: Tensor, keeps_dtype: bool = False) -> Tensor:
    """x cos + rotate_half(x) sin. The tables have the weights' dtype, and nothing of x's size is saved."""
    if g.recipe.fused_kernels:
        return g.op(x)
    element_bytes = x.element_bytes if keeps_dtype else max(x.element_bytes, g.recipe.bytes_per_weight)
    return g.op(x, backward_temporaries=2, kernels=4, element_bytes=element_bytes)


def attend(g: Graph, q: Tensor, k: Tensor, v: Tensor, heads: Heads) -> Tensor:
    """softmax(q k) v. With grouped queries, k and v are narrower than q."""
    kernel = g.recipe.attention
    masked = kernel == "sdpa" and heads.window is not None and g.recipe.past_window
    _note_work(g, q, k, v, heads, skips_pairs=kernel != "eager" and not masked and heads.position_bias is None)
    if kernel == "eager":
        return _eager(g, q, k, v, heads, returns_shares=True)
    if k.width < q.width and kernel == "sdpa" and (masked or q.width > heads.total * LARGEST_GROUPED_HEAD):
        k, v = g.op(k, width=q.width), g.op(v, width=_output_width(q, k, v))  # repeated for every head
    q, k, v = g.for_matmul(q), g.for_matmul(k), g.for_matmul(v)
    if q.element_bytes == FULL and k.width < q.width:  # Only the math kernel takes grouped queries in fp32.
        return _eager(g, q, k, v, heads, returns_shares=False)
    return _fused(g, q, k, v, heads, masked)


def _output_width(q: Tensor, k: Tensor, v: Tensor) -> int:
    queries_per_key = q.width // k.width
    return v.width * queries_per_key


def _note_work(g: Graph, q: Tensor, k: Tensor, v: Tensor, heads: Heads, skips_pairs: bool) -> None:
    """A kernel that is handed a mask or a bias computes every pair, hidden or not."""
    work = AttentionWork(
        queries=q.positions,
        keys=k.positions,
        multiply_adds=q.width + _output_width(q, k, v),
        causal=heads.causal and skips_pairs,
        window=heads.window if skips_pairs else None,
    )
    g.blocks[-1].attention.append(work)


def _fused(g: Graph, q: Tensor, k: Tensor, v: Tensor, heads: Heads, masked: bool) -> Tensor:
    """Flash, or the memory-efficient kernel, which takes masks and biases and keeps them."""
    output = Tensor(inner(q.positions), _output_width(q, k, v), q.element_bytes)
    log_sum_exp = Tensor(inner(q.positions), heads.total, FULL)
    op = Op(inputs=(q, k, v), output=output, saved=(q, k, v, output, log_sum_exp))
    if masked:
        op.saved += (Tensor(scores(q.positions, k.positions), 1, q.element_bytes),)
    if heads.position_bias == "learned":  # Each layer makes it contiguous.
        op.saved += (Tensor(shared_scores(q.positions, k.positions), heads.total, q.element_bytes),)
    if heads.position_bias and g.trains_base:  # Its gradient is made for every row.
        op.backward_temporaries = (Tensor(scores(q.positions, k.positions), heads.total, q.element_bytes),)
    g.record(op)
    is_flash = q.element_bytes == HALF and k.width == v.width and not masked
    if heads.head_major and is_flash and g.recipe.attention == "sdpa":
        return g.op(output)
    return output


def _eager(g: Graph, q: Tensor, k: Tensor, v: Tensor, heads: Heads, returns_shares: bool) -> Tensor:
    """In plain operations. Each matmul copies its inputs, with keys and values repeated for every head."""
    element_bytes = HALF if g.recipe.autocast else q.element_bytes
    queries = g.op(q, element_bytes=element_bytes)
    keys = g.op(k, width=q.width, element_bytes=element_bytes)
    values = g.op(v, width=_output_width(q, k, v), element_bytes=element_bytes)

    pairs = scores(q.positions, k.positions)
    products = g.op(queries, keys, saves=factors_to_save(queries, keys), scale=pairs, width=heads.total)
    scaled = g.op(products)
    if heads.capped:
        scaled = soft_cap(g, scaled)
    if heads.causal or heads.window or heads.position_bias:  # The mask or bias has the weights' dtype.
        scaled = g.op(scaled, element_bytes=max(element_bytes, g.recipe.bytes_per_weight))

    shares = g.dropout(_shares(g, scaled, q, v, heads), heads.dropout)
    if returns_shares:
        g.hold(shares)
    shares = g.for_matmul(shares)
    mixed = g.op(values, shares, saves=factors_to_save(shares, values), scale=inner(q.positions))
    return g.op(mixed)  # a token-major copy


def _shares(g: Graph, scaled: Tensor, q: Tensor, v: Tensor, heads: Heads) -> Tensor:
    """The softmax of the scores."""
    if heads.softmax == "fp32":
        return g.cast(softmax(g, g.cast(scaled, FULL)), q.element_bytes)
    if heads.softmax == "sinks":  # gpt-oss appends a sink to each row, and subtracts the row's maximum.
        with_sinks = g.op(g.hold(scaled), kernels=2)
        return softmax(g, g.op(with_sinks))
    shares = softmax(g, g.upcast(scaled))
    if heads.causal:  # GPT-2 casts back, and the encoders do not.
        return g.cast(shares, v.element_bytes)
    return shares
