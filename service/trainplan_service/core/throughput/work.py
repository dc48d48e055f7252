"""FLOPs, bytes moved and kernels launched for one example, summed from the model's description."""

from functools import lru_cache
from typing import NamedTuple

from trainplan_service.core.models.config import Architecture, describe
from trainplan_service.core.models.description import EXAMPLE, FIXED, HALF, HIDDEN, LOGITS, AttentionWork, Recipe
from trainplan_service.core.workload import Workload

SCALES = 7


class Work(NamedTuple):
    """The forward pass of one example through all the layers, or through all the rest."""

    matmul_flops: float
    backward_matmul_flops: float
    attention_flops: float
    stream_bytes: float  # moved by element-wise kernels on the residual stream
    inner_bytes: float  # and inside attention and the MLPs
    logit_bytes: float  # and in the loss
    dequantized_bytes: float  # for each micro batch, whatever its size
    kernels: int
    weight_bytes: int
    trained: int  # parameters
    trained_tensors: int


class _Sums(NamedTuple):
    """The lists are by scale."""

    multiply_adds: list[int]
    backward_multiply_adds: list[int]
    moved: list[int]
    attention: list[tuple[AttentionWork, int]]
    kernels: int
    weight_bytes: int
    trained: int
    trained_tensors: int


def work_of(workload: Workload, length: float | None = None) -> tuple[Work, Work]:
    """The layers' work and the rest's, for rows of `length` tokens. Casts between 16 and 32 bits of the base
    weights are left out: the engines that make them are no slower than those that do not."""
    recipe, s = workload.recipe, length or workload.positions
    if recipe.autocast:
        recipe = recipe._replace(weight_size=HALF)
    units = [0, *(workload.rows * unit for unit in (1, s, s, s, s * s, s * s))]

    def scaled(sums: _Sums) -> Work:
        moved = [size * unit for size, unit in zip(sums.moved, units, strict=True)]
        stream = moved[EXAMPLE] + moved[HIDDEN]
        return Work(
            2 * sum(size * unit for size, unit in zip(sums.multiply_adds, units, strict=True)),
            2 * sum(size * unit for size, unit in zip(sums.backward_multiply_adds, units, strict=True)),
            2 * workload.rows * sum(count * each.multiply_adds * _pairs(each, s) for each, count in sums.attention),
            stream,
            sum(moved) - stream - moved[LOGITS],
            moved[LOGITS],
            sums.moved[FIXED],
            *sums[4:],
        )

    layers, rest = _sums(workload.architecture, recipe)
    return scaled(layers), scaled(rest)


def _pairs(attention: AttentionWork, length: float) -> float:
    """Of a query and a key, that the kernel computes."""
    reach = min(attention.window or length, length)
    one_side = length * reach - reach * reach / 2
    return one_side if attention.causal else 2 * one_side


@lru_cache(maxsize=512)
def _sums(architecture: Architecture, recipe: Recipe) -> tuple[_Sums, _Sums]:
    def total(is_layer: bool) -> _Sums:
        blocks = [block for block in describe(architecture, recipe).blocks if block.is_layer == is_layer]
        forward, backward, moved = [0] * SCALES, [0] * SCALES, [0] * SCALES
        kernels = weight_bytes = trained = tensors = 0
        for op, count in ((op, block.count) for block in blocks for op in block.ops):
            kernels += count * op.kernels
            if op.multiply_adds:  # one more matmul for the input's gradient, and one for the weight's
                forward[op.output.scale] += count * op.multiply_adds
                backward[op.output.scale] += count * op.multiply_adds * (op.inputs[0].needs_grad + op.trains)
            elif op.kernels:
                for tensor in (*op.inputs, op.output):
                    moved[tensor.scale] += count * op.kernels * tensor.bytes
            if op.weight:
                weight_bytes += count * op.weight.stored_bytes
                trained += count * op.weight.elements * op.weight.trained
                tensors += count * op.weight.trained
        attention = [(each, block.count) for block in blocks for each in block.attention]
        return _Sums(forward, backward, moved, attention, kernels, weight_bytes, trained, tensors)

    return total(True), total(False)
