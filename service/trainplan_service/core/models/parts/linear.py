"""Matrices: linear layers, embeddings, their quantised forms and their LoRA adapters."""

from fractions import Fraction

from trainplan_service.core.models.description import BYTE, FULL, HALF, Op, Tensor, Weight
from trainplan_service.core.models.dimensions import CAST_CACHE, TOKENS, WEIGHT, Scale, stream
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.schema.job import WeightKind

# Bytes for each weight in bitsandbytes (Dettmers et al., QLoRA, section 3). NF4 has an fp32 scale for each 64 weights.
# Double quantisation stores those in 8 bits, with an fp32 scale for each 256 of them. Int8's scale a row is left out.
QUANTIZED_BYTES = {
    "nf4": Fraction(1, 2) + Fraction(FULL, 64),
    "nf4_double": Fraction(1, 2) + Fraction(BYTE, 64) + Fraction(FULL, 64 * 256),
    "int8": Fraction(1),
}


def is_adapted(g: Graph, path: str, older_names: tuple[str, ...] = (), in_all_linear: bool = True) -> bool:
    """Whether LoRA targets a module. PEFT matches the end of its path: "mlp.up_proj" is also found by "up_proj"."""
    steps = path.split(".")
    names = [".".join(steps[start:]) for start in range(len(steps))] + list(older_names)
    for name in names:
        g.modules.setdefault(name, False)
    if g.trains_base:
        return False
    targets = g.recipe.lora_targets
    adapted = any(name in targets for name in names) if targets else in_all_linear
    if adapted:
        g.modules[steps[-1]] = True
    return adapted


def matrix(g: Graph, rows: int, columns: int, quantizable: bool = False, kind: WeightKind = "others") -> Weight:
    """A matrix of the base model."""
    elements = rows * columns
    if quantizable and g.recipe.quantization:
        stored_bytes = int(elements * QUANTIZED_BYTES[g.recipe.quantization])
        return Weight(elements, stored_bytes, trained=False, rows_plus_columns=rows + columns)
    return g.vector(elements, kind=kind)._replace(rows_plus_columns=rows + columns)


def adapter(g: Graph, rows: int, columns: int) -> Weight:
    """A matrix of LoRA's."""
    elements = rows * columns
    stored_bytes = elements * g.recipe.bytes_per_adapter_weight
    return Weight(elements, stored_bytes, trained=True, rows_plus_columns=rows + columns)


def matmul(g: Graph, x: Tensor, weight: Weight, width: int, scale: Scale, tied: bool = False, uses: int = 1) -> Tensor:
    """x times a weight. It saves x for the weight's gradient, and the weight as it was multiplied for x's gradient.

    A `tied` weight is counted where the embedding has it. `uses` is how often each element of the weight is multiplied
    for one unit of `scale`, as a convolution's is for every pixel.
    """
    x = g.cast(x, HALF) if weight.is_quantized else g.for_matmul(x)
    op = Op(
        inputs=(x,),
        output=Tensor(scale, width, x.element_bytes),
        saved=(x,) if weight.trained else (),
        weight=None if tied else weight,
        multiply_adds=uses * weight.elements,
        second_factor_needs_grad=weight.trained,
    )
    copy = Tensor(WEIGHT, weight.elements, x.element_bytes)
    if weight.is_quantized:  # It is dequantised for each pass, and dropped.
        op.inputs = (x, g.new(copy))
        op.backward_temporaries = (copy,)
    elif weight.stored_bytes > copy.bytes:  # Autocast makes a 16-bit copy.
        op.inputs = (x, g.record(Op(inputs=(), output=copy, cached_as=CAST_CACHE if weight.trained else None)))
        if weight.trained:  # The copy's gradient is made before the fp32 one.
            op.backward_temporaries = (copy,)
        if x.needs_grad:
            op.saved += (copy,)
    if tied and weight.trained:
        op.waiting_gradient_bytes = weight.stored_bytes
    return g.record(op)


def linear(
    g: Graph,
    x: Tensor,
    path: str,
    width: int,
    *,
    bias: bool = False,
    to_stream: bool = False,
    older_names: tuple[str, ...] = (),
) -> Tensor:
    """A linear layer of the model's body, with its adapter if it has one.

    Its output is inside attention or an MLP, unless it leads back `to_stream`.
    """
    scale = x.scale.on_stream if to_stream else x.scale.on_inside
    y = matmul(g, x, matrix(g, width, x.width, quantizable=True), width, scale)
    if g.recipe.quantization:  # bitsandbytes casts the result back to the input's dtype, even under autocast.
        y = g.cast(y, x.element_bytes)
    if bias:
        y = g.apply_in_place(g.vector(width), y)
    return add_adapter(g, x, y) if is_adapted(g, path, older_names) else y


def add_adapter(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    """PEFT's y + B(A(dropout(x))) * scaling, with x first cast to the adapter's dtype (peft/tuners/lora/layer.py)."""
    rank = g.recipe.lora_rank
    low_scale = x.scale.on_stream if y.scale.shard_axis == "width" else x.scale
    cast_x = g.cast(x, g.recipe.bytes_per_adapter_weight)
    after_a = matmul(g, g.dropout(cast_x, g.recipe.lora_dropout), adapter(g, rank, x.width), rank, low_scale)
    after_b = matmul(g, after_a, adapter(g, y.width, rank), y.width, y.scale)
    scaled = g.op(after_b)
    result = g.cast(g.op(y, scaled), y.element_bytes)
    g.release(x, cast_x)
    return result


def kept_as_a_leaf(g: Graph, embedded: Tensor) -> tuple[Tensor, ...]:
    """Frozen embeddings that are asked for a gradient stay until they get it. Their user counts as saving them."""
    return (embedded,) if g.recipe.embedding_needs_grad else ()


def embedding(g: Graph, path: str, vocabulary: int, width: int, tied: bool = False) -> Tensor:
    """A table of token vectors. If the head is tied to it, the head's gradient waits until this one is made."""
    element_bytes = g.recipe.bytes_per("embeddings")
    weight = matrix(g, vocabulary, width, kind="embeddings")._replace(is_embedding=True)
    op = Op(inputs=(), output=Tensor(stream(TOKENS), width, element_bytes), weight=weight)
    if tied:
        g.tied_elements = weight.elements
    if tied and weight.trained:
        op.waiting_gradient_bytes = -weight.stored_bytes
        # The head's gradient is a transposed view, which autograd cannot add to in place, unless a cast copied it.
        was_cast = g.recipe.autocast and element_bytes == FULL
        if not was_cast:
            op.backward_temporaries = (Tensor(WEIGHT, weight.elements, element_bytes),)
    x = g.record(op)
    if g.recipe.embedding_needs_grad:
        x.needs_grad = True
    if is_adapted(g, path, in_all_linear=False):
        x = g.apply_in_place(adapter(g, g.recipe.lora_rank, vocabulary + width), x)
    return x
