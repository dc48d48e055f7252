"""A mixture-of-experts MLP, as transformers' grouped_mm path runs it: each token is copied once for each expert."""

from typing import NamedTuple

from trainplan_service.core.models.description import FULL, HALF, INDEX, Op, Tensor
from trainplan_service.core.models.dimensions import WEIGHT
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.parts.activations import gate_halves
from trainplan_service.core.models.parts.linear import adapter, is_adapted, matmul, matrix
from trainplan_service.core.models.parts.mlps import GatedMlp

ORDER_TENSORS = 3  # of indices, that sort the copies by expert and put them back


class Projection(NamedTuple):
    """One matrix that every expert has. All the experts' copies of it are in one tensor."""

    path: str
    older_names: tuple[str, ...]  # from when each expert had modules of its own
    matrices: int  # that it joins; PEFT multiplies the rank by this


GATE_AND_UP = Projection("mlp.experts.gate_up_proj", ("gate_proj", "up_proj", "w1", "w3"), matrices=2)
DOWN = Projection("mlp.experts.down_proj", ("w2",), matrices=1)


class ExpertsMlp(NamedTuple):
    experts: int
    per_token: int
    width: int  # of one expert
    activation: str
    shared: GatedMlp | None = None  # an expert that every token goes through
    fp32_router: bool = False
    bias: bool = False
    clamped_gate: bool = False
    takes_adapters: bool = True

    def __call__(self, g: Graph, x: Tensor) -> Tensor:
        routed = self._routed(g, x)
        return g.op(routed, self.shared(g, x)) if self.shared else routed

    def _routed(self, g: Graph, x: Tensor) -> Tensor:
        shares = self._route(g, x)
        order = Tensor(x.scale, ORDER_TENSORS * self.per_token, INDEX)
        copies = g.hold(g.op(x, saves=(order,), width=self.per_token * x.width))
        both = self._grouped_matmul(g, copies, GATE_AND_UP, rows=2 * self.width, columns=x.width)
        gated = self._gate(g, both)
        results = self._grouped_matmul(g, gated, DOWN, rows=x.width, columns=self.width)
        in_order = g.op(results, saves=(results,), scale=x.scale)  # index_copy saves its source.
        # Each token's results are weighted by their shares, and then summed.
        op = Op(inputs=(in_order, shares), output=Tensor(x.scale, x.width, x.element_bytes), kernels=2)
        if shares.needs_grad:  # Their gradient is a product of the results' size, which is then summed.
            op.saved = op.backward_temporaries = (in_order,)
        return g.record(op)

    def _gate(self, g: Graph, both: Tensor) -> Tensor:
        """Each copy of a token gets a copy of its expert's bias, which a variable holds until the gate is done."""
        biases = [g.new(Tensor(both.scale, both.width, both.element_bytes))] if self.bias else []
        gated = _clamped_gate(g, both) if self.clamped_gate else gate_halves(g, both, self.activation)
        g.release(both, *biases)
        return gated

    def _route(self, g: Graph, x: Tensor) -> Tensor:
        """Each expert's share of each token."""
        adapted = self.takes_adapters and is_adapted(g, "mlp.gate")
        if adapted:
            x = g.apply_in_place(adapter(g, g.recipe.lora_rank, self.experts + x.width), x)
        source = g.cast(x, FULL) if self.fp32_router else x
        logits = matmul(g, source, matrix(g, self.experts, x.width), self.experts, x.scale)
        if self.bias:
            logits = g.apply_in_place(g.vector(self.experts), logits)
        # Softmax, top-k, a sum and a division.
        return g.op(logits, saves=(source,) if adapted else (), saves_output=True, element_bytes=FULL, kernels=4)

    def _grouped_matmul(self, g: Graph, x: Tensor, projection: Projection, rows: int, columns: int) -> Tensor:
        """Each copy of a token times its own expert's matrix, of `rows` by `columns`."""
        weight = matrix(g, self.experts * rows, columns, quantizable=g.recipe.quantize_experts)
        weight = weight._replace(rows_plus_columns=self.experts * (rows + columns))
        # Autocast does not cover grouped_mm, so x takes the weight's dtype.
        x = g.cast(x, HALF if weight.is_quantized else g.recipe.bytes_per("others"))
        op = Op(
            inputs=(x,),
            output=Tensor(x.scale.on_inside, self.per_token * rows, x.element_bytes),
            saved=(x,) if weight.trained else (),
            weight=weight,
            multiply_adds=self.per_token * rows * columns,
            second_factor_needs_grad=weight.trained,
        )
        if self.takes_adapters and is_adapted(g, projection.path, projection.older_names):
            merged = self._merge_adapters(g, projection, rows, columns, x.element_bytes)
            op.inputs = op.saved = (x, merged)
            op.second_factor_needs_grad = True
        elif weight.is_quantized:  # It is dequantised one expert at a time.
            op.backward_temporaries = (Tensor(WEIGHT, rows * columns, HALF),)
        y = g.record(op)
        return g.apply_in_place(g.vector(self.experts * rows), y) if self.bias else y

    def _merge_adapters(self, g: Graph, projection: Projection, rows: int, columns: int, element_bytes: int) -> Tensor:
        """PEFT adds its adapters into a copy of the experts' whole tensor (ParamWrapper)."""
        factors = adapter(g, self.experts * g.recipe.lora_rank * projection.matrices, rows + columns)
        op = Op(inputs=(), output=Tensor(WEIGHT, self.experts * rows * columns, element_bytes), weight=factors)
        if element_bytes < g.recipe.bytes_per_adapter_weight:  # It first casts them to the weight's dtype.
            op.saved = (Tensor(WEIGHT, factors.elements, element_bytes),)
        return g.record(op)


def _clamped_gate(g: Graph, both: Tensor) -> Tensor:
    """gpt-oss's (clamp(up) + 1) * gate * sigmoid(alpha * gate), with gate clamped too."""
    if g.recipe.fused_kernels:
        return gate_halves(g, both, "silu")
    gates = g.op(g.view(both, both.width // 2), saves=(both,))
    values = g.op(g.view(both, both.width // 2), saves=(both,))
    activated = g.multiply(gates, g.op(g.op(gates), saves_output=True))
    gated = g.multiply(g.op(values), activated)
    g.release(gates, values)
    return gated
