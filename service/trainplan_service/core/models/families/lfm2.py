"""LFM2: gated short convolutions, with attention in some layers."""

from typing import NamedTuple

from trainplan_service.core.exact import ceil_div
from trainplan_service.core.models.decoder import Layer, LlamaLike, type_at
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.family import Recurrence
from trainplan_service.core.models.graph import Body, Graph
from trainplan_service.core.models.keys import (
    count,
    flag,
    layer_count,
    list_of,
    one_of,
    optional,
    optional_factor,
    optional_list_of,
    positions,
    size,
    whole_number,
)
from trainplan_service.core.models.parts.linear import linear
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import llama_norm
from trainplan_service.core.models.parts.recurrent import causal_convolution

MLP_NAMES = ("w1", "w3", "w2")


class ShortConvolution(NamedTuple):
    """out(c * convolve(b * x)), where one matrix makes b, c and x."""

    kernel: int
    bias: bool

    def __call__(self, g: Graph, x: Tensor) -> Tensor:
        joint = linear(g, x, "conv.in_proj", 3 * x.width, bias=self.bias, to_stream=True)
        b, c, values = (g.view(joint, x.width) for _ in range(3))
        convolved = causal_convolution(g, g.multiply(b, values), self.kernel, self.bias)
        return linear(g, g.multiply(c, convolved), "conv.out_proj", x.width, bias=self.bias, to_stream=True)


class Lfm(LlamaLike):
    """What the dense models and those with experts share."""

    tasks = ("causal_lm",)
    recurrence = Recurrence("the short convolution", ("causal-conv1d",))
    hidden_act = "silu"
    attention_dropout = 0.0

    vocab_size: int = size(65536)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    num_key_value_heads: int | None = optional(8)
    max_position_embeddings: int = positions(128000)
    tie_word_embeddings: bool = flag(True, spelling="tie_embedding")
    conv_bias: bool = flag(False)
    convolution_kernel: int = count(3, spelling="conv_L_cache")
    layer_types: tuple[str, ...] = list_of(one_of(("conv", "full_attention")))

    def attends_at(self, index: int) -> bool:
        return not self.layer_types or type_at(self.layer_types, index) == "full_attention"

    def mlp_at(self, index: int) -> Body:
        raise NotImplementedError

    def layer(self, index: int) -> Layer:
        mixer: Body = ShortConvolution(self.convolution_kernel, self.conv_bias)
        if self.attends_at(index):
            mixer = SelfAttention(self.head_sizes(), dropout=0.0, head_norm=llama_norm, output_name="out_proj")
        return Layer(mixer=mixer, mlp=self.mlp_at(index), norm=llama_norm)


class Lfm2(Lfm):
    model_type = "lfm2"

    hidden_size: int = size(2560)
    intermediate_size: int = size(12288, spelling="block_ff_dim")
    block_auto_adjust_ff_dim: bool = flag(True)
    block_ffn_dim_multiplier: float | None = optional_factor(1.0)
    block_multiple_of: int = count(256)
    full_attn_idxs: tuple[int, ...] | None = optional_list_of(whole_number(least=0))

    def attends_at(self, index: int) -> bool:
        if self.layer_types or self.full_attn_idxs is None:
            return super().attends_at(index)
        return index in self.full_attn_idxs

    def mlp_at(self, index: int) -> Body:
        width = self.intermediate_size
        if self.block_auto_adjust_ff_dim:
            width = 2 * width // 3
        if self.block_auto_adjust_ff_dim and self.block_ffn_dim_multiplier:
            width = self.block_multiple_of * ceil_div(
                int(self.block_ffn_dim_multiplier * width), self.block_multiple_of
            )
        return GatedMlp(max(width, 1), self.hidden_act, path="feed_forward", names=MLP_NAMES)


FAMILY = Lfm2
