"""Llama 4: attention within chunks in three layers of four, and experts beside a shared one."""

from typing import NamedTuple

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Body, Graph
from trainplan_service.core.models.keys import (
    count,
    experts_size,
    flag,
    layer_count,
    list_of,
    optional,
    optional_list_of,
    positions,
    size,
    whole_number,
    window_size,
)
from trainplan_service.core.models.parts.activations import gate_halves
from trainplan_service.core.models.parts.experts import experts_matrix, merge_adapters, rank_as_parameter
from trainplan_service.core.models.parts.linear import linear, matmul
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import llama_norm, weightless_norm


class DenseExperts(NamedTuple):
    """transformers sends every token through every expert, scaled by a share that is mostly zero."""

    experts: int
    width: int
    activation: str

    def __call__(self, g: Graph, x: Tensor) -> Tensor:
        shares = g.op(linear(g, x, "feed_forward.router", self.experts, to_stream=True), saves_output=True, kernels=4)
        copies = g.hold(_scaled(g, g.op(x, width=self.experts * x.width), shares))
        both = self._matmul(g, copies, "gate_up_proj", rows=2 * self.width, columns=x.width)
        gated = gate_halves(g, both, self.activation)
        results = self._matmul(g, gated, "down_proj", rows=x.width, columns=self.width)
        shared = GatedMlp(self.width, self.activation, path="feed_forward.shared_expert")(g, x)
        return g.op(shared, results, kernels=2)

    def _matmul(self, g: Graph, x: Tensor, name: str, rows: int, columns: int) -> Tensor:
        path = f"feed_forward.experts.{name}"
        weight = experts_matrix(g, path, self.experts * rows, columns)
        weight = weight._replace(rows_plus_columns=self.experts * (rows + columns))
        scale = x.scale.on_stream if name == "down_proj" else x.scale.on_inside
        y = matmul(g, x, weight, self.experts * rows, scale)
        if rank := rank_as_parameter(g, path):
            merged = merge_adapters(g, self.experts, rank, rows, columns, y.element_bytes)
            return g.op(y, merged, saves=(x, merged), kernels=0)
        return y


def _scaled(g: Graph, copies: Tensor, shares: Tensor) -> Tensor:
    """The shares' gradient is a product of the copies' size, which is then summed."""
    if shares.needs_grad:
        return g.op(copies, shares, saves=(copies,), backward_temporaries=1)
    return g.op(copies)


class Llama4(LlamaLike):
    model_type = "llama4_text"
    tasks = ("causal_lm",)
    attention = ("sdpa", "eager")
    unadaptable = ("router",)  # It returns two tensors, where PEFT expects one.

    vocab_size: int = size(202048)
    hidden_size: int = size(5120)
    intermediate_size: int = size(8192)
    intermediate_size_mlp: int = size(16384)
    num_hidden_layers: int = layer_count(48)
    num_attention_heads: int = size(40)
    num_key_value_heads: int | None = optional(8)
    head_dim: int | None = optional(128)
    max_position_embeddings: int = positions(131072)
    attention_bias: bool = flag(False)
    use_qk_norm: bool = flag(True)
    attention_chunk_size: int | None = window_size(8192)
    no_rope_layers: tuple[int, ...] = list_of(
        whole_number(least=0, most=1)
    )  # Despite the name, 1 has rotary positions.
    no_rope_layer_interval: int = count(4)
    num_local_experts: int = experts_size(16)
    num_experts_per_tok: int = count(1)
    moe_layers: tuple[int, ...] | None = optional_list_of(whole_number(least=0))
    interleave_moe_layer_step: int = count(1)

    def window(self) -> int | None:
        """A chunk needs a mask just when a window of its size would."""
        return self.attention_chunk_size or None

    def mixer_at(self, index: int) -> SelfAttention:
        mixer = SelfAttention(self.head_sizes(), self.attention_dropout, bias=self.attention_bias)
        if self.no_rope_layers:
            rotates = bool(self.no_rope_layers[index % len(self.no_rope_layers)])
        else:
            rotates = (index + 1) % self.no_rope_layer_interval != 0
        if not rotates:
            return mixer._replace(rotates="none")
        norm = weightless_norm if self.use_qk_norm else None
        return mixer._replace(window=self.window(), head_norm=norm, norms_after_rotary=True, rotary_keeps_dtype=True)

    def mlp_at(self, index: int) -> Body:
        if self.moe_layers is None:
            has_experts = (index + 1) % self.interleave_moe_layer_step == 0
        else:
            has_experts = index in self.moe_layers
        if has_experts:
            return DenseExperts(self.num_local_experts, self.intermediate_size, self.hidden_act)
        return GatedMlp(self.intermediate_size_mlp, self.hidden_act, path="feed_forward")

    def layer(self, index: int) -> Layer:
        return Layer(mixer=self.mixer_at(index), mlp=self.mlp_at(index), norm=llama_norm)


FAMILY = Llama4
