"""Qwen3.5: gated delta networks, with gated attention in every fourth layer."""

from typing import NamedTuple

from trainplan_service.core.errors import RefusalError
from trainplan_service.core.models.decoder import Layer, LlamaLike, type_at
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.family import Recurrence
from trainplan_service.core.models.graph import Body, Graph
from trainplan_service.core.models.keys import count, flag, layer_count, list_of, one_of, optional, positions, size
from trainplan_service.core.models.parts.activations import activation
from trainplan_service.core.models.parts.attention import Heads, attend, rotary
from trainplan_service.core.models.parts.gated_delta import GatedDeltaNet
from trainplan_service.core.models.parts.linear import linear
from trainplan_service.core.models.parts.mixers import HeadSizes
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import gemma_norm


class GatedAttention(NamedTuple):
    """q_proj is twice as wide as the queries. The sigmoid of its second half gates attention's output."""

    sizes: HeadSizes
    dropout: float
    bias: bool

    def __call__(self, g: Graph, x: Tensor) -> Tensor:
        width, head_dim = self.sizes.query_width, self.sizes.head_dim
        both = linear(g, x, "self_attn.q_proj", 2 * width, bias=self.bias)
        gates = g.op(g.view(both, width))  # The halves alternate by head, so reshaping one copies it.
        q = gemma_norm(g, g.view(both, width), head_dim)
        k = gemma_norm(g, linear(g, x, "self_attn.k_proj", self.sizes.key_width, bias=self.bias), head_dim)
        v = linear(g, x, "self_attn.v_proj", self.sizes.key_width, bias=self.bias)
        # Only a part of each head is rotated, and torch.cat joins it to the rest.
        heads = Heads(self.sizes.query_heads, dropout=self.dropout, head_major=True)
        mixed = attend(g, rotary(g, q), rotary(g, k), v, heads)
        gated = g.multiply(mixed, activation(g, gates, "sigmoid"))
        return linear(g, gated, "self_attn.o_proj", x.width, bias=self.bias, to_stream=True)


class Qwen35(LlamaLike):
    model_type = "qwen3_5_text"
    recurrence = Recurrence("linear attention", ("flash-linear-attention", "causal-conv1d"))

    vocab_size: int = size(248320)
    hidden_size: int = size(4096)
    intermediate_size: int = size(12288)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(16)
    num_key_value_heads: int | None = optional(4)
    head_dim: int = count(256)
    max_position_embeddings: int = positions(32768)
    attention_bias: bool = flag(False)
    layer_types: tuple[str, ...] = list_of(one_of(("linear_attention", "full_attention")))
    full_attention_interval: int = count(4)
    linear_num_key_heads: int = count(16)
    linear_num_value_heads: int = count(32)
    linear_key_head_dim: int = count(128)
    linear_value_head_dim: int = count(128)
    linear_conv_kernel_dim: int = count(4)

    def check(self, path: str) -> None:
        super().check(path)
        if self.linear_num_value_heads % self.linear_num_key_heads:
            problem = f"is {self.linear_num_key_heads}, which does not divide {self.linear_num_value_heads} value heads"
            raise RefusalError("INVALID_VALUE", f"{path}.linear_num_key_heads", problem)

    def mixer_at(self, index: int) -> Body:
        if self.layer_types:
            is_full = type_at(self.layer_types, index) == "full_attention"
        else:
            is_full = (index + 1) % self.full_attention_interval == 0
        if is_full:
            return GatedAttention(self.head_sizes(), self.attention_dropout, bias=self.attention_bias)
        return GatedDeltaNet(
            key_heads=self.linear_num_key_heads,
            value_heads=self.linear_num_value_heads,
            key_head_dim=self.linear_key_head_dim,
            value_head_dim=self.linear_value_head_dim,
            convolution_kernel=self.linear_conv_kernel_dim,
            activation=self.hidden_act,
        )

    def layer(self, index: int) -> Layer:
        return Layer(mixer=self.mixer_at(index), mlp=GatedMlp(self.intermediate_size, self.hidden_act), norm=gemma_norm)


FAMILY = Qwen35
