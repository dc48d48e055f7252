"""Matrices: linear layers, embeddings, their quantised forms and their LoRA adapters."""

from functools import lru_cache

from trainplan_service.core.models.description import FULL, HALF, Op, Tensor, Weight
from trainplan_service.core.models.dimensions import CAST_CACHE, TOKENS, WEIGHT, Dimension, Scale, stream
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.schema.job import WeightKind


@lru_cache(maxsize=1024)
def _endings(path: str) -> tuple[str, ...]:
    """The shortest comes last."""
    steps = path.split(".")
    return tuple(".".join(steps[start:]) for start in range(len(steps)))


def is_adapted(g: Graph, path: str, older_names: tuple[str, ...] = (), in_all_linear: bool = True) -> bool:
    """Whether LoRA targets a module. PEFT matches the end of its path: "mlp.up_proj" is also found by "up_proj"."""
    g.paths.add(path)
    if not g.recipe.has_adapters:
        return False
    endings = _endings(path)
    for name in endings + older_names:
        g.modules.setdefault(name, False)
    if not g.adapts or g.trains(path):
        return False
    if g.recipe.selection.target_pattern:
        adapted = g.recipe.selection.targets(g.name_of(path))
    elif g.recipe.lora_targets:
        adapted = any(name in g.recipe.lora_targets for name in endings + older_names)
    else:
        adapted = in_all_linear
    if adapted:
        g.modules[endings[-1]] = True
    return adapted


def matrix(g: Graph, rows: int, columns: int, kind: WeightKind = "others", trained: bool | None = None) -> Weight:
    """A matrix of the base model that is not quantised."""
    elements = rows * columns
    return Weight(
        elements=elements,
        stored_bytes=elements * g.recipe.bytes_per(kind),
        trained=g.trains_base if trained is None else trained,
        rows_plus_columns=rows + columns,
        kind=kind,
    )


def quantizable_matrix(g: Graph, path: str, rows: int, columns: int) -> Weight:
    stored_as, trained = g.recipe.quantization, g.trains(path)
    if stored_as is None or trained:
        return matrix(g, rows, columns, trained=trained)
    if g.recipe.selection.leaves_unquantized(g.name_of(path)):
        return matrix(g, rows, columns, trained=False)
    stored_bytes = int(rows * columns * stored_as.bytes_per_weight)
    return Weight(rows * columns, stored_bytes, trained=False, rows_plus_columns=rows + columns)


def beside_its_original(g: Graph, weight: Weight, x: Tensor) -> Tensor:
    """Where PEFT trains a copy of a module, it keeps the frozen original too."""
    if weight.trained and g.recipe.has_adapters:
        return g.apply_in_place(weight._replace(trained=False, is_embedding=False), x)
    return x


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
    weight = quantizable_matrix(g, path, width, x.width)
    y = beside_its_original(g, weight, matmul(g, x, weight, width, scale))
    if weight.is_quantized:  # bitsandbytes casts the result back to the input's dtype, even under autocast.
        y = g.cast(y, x.element_bytes)
    if bias:
        biases = g.vector(width, trained=g.trains(path, "bias"))
        y = beside_its_original(g, biases, g.apply_in_place(biases, y))
    return add_adapter(g, x, y, bias) if is_adapted(g, path, older_names) else y


def add_adapter(g: Graph, x: Tensor, y: Tensor, bias: bool = False) -> Tensor:
    """PEFT's y + B(A(dropout(x))) * scaling, with x first cast to the adapter's dtype (peft/tuners/lora/layer.py)."""
    rank = g.recipe.lora_rank
    low_scale = x.scale.on_stream if y.scale.shard_axis == "width" else x.scale
    cast_x = g.cast(x, g.recipe.bytes_per_adapter_weight)
    dropped = g.dropout(cast_x, g.recipe.lora_dropout)
    after_a = matmul(g, dropped, adapter(g, rank, x.width), rank, low_scale)
    after_b = matmul(g, after_a, adapter(g, y.width, rank), y.width, y.scale)
    added = _rescaled_by_dora(g, dropped, y, after_b, bias) if g.recipe.dora else g.op(after_b)
    result = g.cast(g.op(y, added), y.element_bytes)
    g.release(x, cast_x)
    return result


def _rescaled_by_dora(g: Graph, x: Tensor, base: Tensor, adapted: Tensor, bias: bool) -> Tensor:
    """(s - 1) * base + s * adapted * scaling, where s is a learned magnitude over each row's norm (lora/dora.py).

    For that norm it passes an identity matrix through the adapter, and adds the result to a copy of the base weight.
    """
    element_bytes, elements = g.recipe.bytes_per_adapter_weight, x.width * base.width
    identity = g.new(Tensor(WEIGHT, x.width * x.width, element_bytes))
    adapters_weight, base_weight, scaled, merged = (g.new(Tensor(WEIGHT, elements, element_bytes)) for _ in range(4))
    g.release(scaled, merged)
    if g.recipe.lora_dropout:  # The base layer runs again, on the input with dropout, and saves that copy.
        source = g.for_matmul(x)
        copy = Tensor(WEIGHT, elements, source.element_bytes)
        again = Op((source,), Tensor(base.scale, base.width, source.element_bytes), (copy,), multiply_adds=elements)
        base = g.record(again)
    elif bias:
        base = g.op(base)
    magnitudes = adapter(g, base.width, 1)
    of_base = g.op(base, saves=(base,), weight=magnitudes, element_bytes=element_bytes, backward_temporaries=1)
    of_adapter = g.op(adapted, saves=(adapted,), element_bytes=element_bytes, backward_temporaries=1)
    result = g.op(of_base, g.op(of_adapter))
    g.release(identity, adapters_weight, base_weight, x, base, adapted)
    return result


def kept_as_a_leaf(g: Graph, embedded: Tensor) -> tuple[Tensor, ...]:
    """Frozen embeddings that are asked for a gradient stay until they get it. Their user counts as saving them."""
    return (embedded,) if g.recipe.embedding_needs_grad else ()


def embedding(
    g: Graph,
    path: str,
    vocabulary: int,
    width: int,
    tied: bool = False,
    positions: Dimension = TOKENS,
    is_input: bool = True,
) -> Tensor:
    """A table of token vectors. If the head is tied to it, the head's gradient waits until this one is made."""
    element_bytes = g.recipe.bytes_per("embeddings")
    weight = matrix(g, vocabulary, width, "embeddings", trained=g.trains(path))._replace(is_embedding=True)
    op = Op(inputs=(), output=Tensor(stream(positions), width, element_bytes), weight=weight)
    if tied:  # The head is not tied to a copy that PEFT trains, but to its original.
        g.tied = weight._replace(trained=weight.trained and not g.recipe.has_adapters)
    if tied and g.tied and g.tied.trained:
        op.waiting_gradient_bytes = -weight.stored_bytes
        # The head's gradient is a transposed view, which autograd cannot add to in place, unless a cast copied it.
        was_cast = g.recipe.autocast and element_bytes == FULL
        if not was_cast:
            op.backward_temporaries = (Tensor(WEIGHT, weight.elements, element_bytes),)
    x = g.record(op)
    if g.recipe.embedding_needs_grad and is_input:
        x.needs_grad = True
    x = beside_its_original(g, weight, x)
    if is_adapted(g, path, in_all_linear=False):
        x = g.apply_in_place(adapter(g, g.recipe.lora_rank, vocabulary + width), x)
    return x
