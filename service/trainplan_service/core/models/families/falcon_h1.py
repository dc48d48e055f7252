"""Falcon-H1: Mamba-2 and attention side by side in every layer."""

from typing import NamedTuple

from trainplan_service.core.models.decoder import Layer
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.families.granitemoehybrid import MambaKeys
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import flag, layer_count, optional, positions, size
from trainplan_service.core.models.parts.mamba import MAMBA_UNADAPTABLE, Mamba2
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import llama_norm


class BothMixers(NamedTuple):
    """Each takes its own copy of the input, times a constant."""

    mamba: Mamba2
    attention: SelfAttention

    def __call__(self, g: Graph, x: Tensor) -> Tensor:
        return g.op(g.hold(self.mamba(g, g.op(x))), g.hold(self.attention(g, g.op(x))))


class FalconH1(MambaKeys):
    model_type = "falcon_h1"
    unadaptable = MAMBA_UNADAPTABLE

    vocab_size: int = size(128000)
    hidden_size: int = size(4096)
    intermediate_size: int = size(14336)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    num_key_value_heads: int | None = optional(8)
    max_position_embeddings: int = positions(8192)
    mlp_bias: bool = flag(False)
    projectors_bias: bool = flag(False)
    mamba_rms_norm: bool = flag(False)
    mamba_norm_before_gate: bool = flag(True)
    mamba_d_ssm: int | None = optional(1024)

    def mamba_width(self) -> int:
        return self.mamba_d_ssm or super().mamba_width()

    def layer(self, index: int) -> Layer:
        mamba = self.mamba()._replace(output_bias=self.projectors_bias, scales_projection=True)
        if not self.mamba_rms_norm:
            mamba = mamba._replace(norm="none")
        elif self.mamba_norm_before_gate:
            mamba = mamba._replace(norm="before_gate")
        attention = SelfAttention(self.head_sizes(), self.attention_dropout, bias=self.attention_bias)
        mlp = GatedMlp(self.intermediate_size, self.hidden_act, bias=self.mlp_bias, path="feed_forward")
        return Layer(mixer=BothMixers(mamba, attention), mlp=mlp, norm=llama_norm)


FAMILY = FalconH1
