"""Qwen3: a norm on each head of the queries and keys."""

from trainplan_service.core.models.decoder import Layer
from trainplan_service.core.models.families.qwen2 import Qwen2
from trainplan_service.core.models.keys import (
    count,
    flag,
)
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp
from trainplan_service.core.models.parts.norms import llama_norm


class Qwen3(Qwen2):
    model_type = "qwen3"

    head_dim: int = count(128)
    attention_bias: bool = flag(False)

    def layer(self, index: int) -> Layer:
        mixer = SelfAttention(
            self.head_sizes(),
            self.attention_dropout,
            window=self.window_at(index),
            bias=self.attention_bias,
            head_norm=llama_norm,
        )
        return Layer(mixer=mixer, mlp=GatedMlp(self.intermediate_size, self.hidden_act), norm=llama_norm)


FAMILY = Qwen3
