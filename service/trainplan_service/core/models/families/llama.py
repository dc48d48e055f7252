"""Llama, and the decoders that differ little from it: Granite, SmolLM3, Mistral, Mixtral, Phi-3 and OLMo."""

from trainplan_service.core.models.decoder import Layer, LlamaLike
from trainplan_service.core.models.keys import count, flag, layer_count, optional, positions, rate, size, window_size
from trainplan_service.core.models.parts.experts import ExpertsMlp
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.mlps import GatedMlp, JointGatedMlp
from trainplan_service.core.models.parts.norms import gemma_norm, llama_norm, olmo_norm


class Llama(LlamaLike):
    model_type = "llama"

    vocab_size: int = size(32000)
    hidden_size: int = size(4096)
    intermediate_size: int = size(11008)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    max_position_embeddings: int = positions(2048)
    attention_bias: bool = flag(False)
    mlp_bias: bool = flag(False)

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=SelfAttention(self.head_sizes(), self.attention_dropout, bias=self.attention_bias),
            mlp=GatedMlp(self.intermediate_size, self.hidden_act, bias=self.mlp_bias),
            norm=llama_norm,
        )


class Granite(Llama):
    """Its multipliers save nothing for the backward pass."""

    model_type = "granite"


class SmolLm3(Llama):
    model_type = "smollm3"

    vocab_size: int = size(128256)
    hidden_size: int = size(2048)
    num_hidden_layers: int = layer_count(36)
    num_attention_heads: int = size(16)
    num_key_value_heads: int | None = optional(4)
    max_position_embeddings: int = positions(32768)
    tie_word_embeddings: bool = flag(True)


class Mistral(LlamaLike):
    model_type = "mistral"

    vocab_size: int = size(32000)
    hidden_size: int = size(4096)
    intermediate_size: int = size(14336)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    num_key_value_heads: int | None = optional(8)
    max_position_embeddings: int = positions(131072)
    sliding_window: int | None = window_size(4096)

    def window(self) -> int | None:
        return self.sliding_window or None

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=SelfAttention(self.head_sizes(), self.attention_dropout, window=self.window()),
            mlp=GatedMlp(self.intermediate_size, self.hidden_act),
            norm=llama_norm,
        )


class Mixtral(Mistral):
    model_type = "mixtral"

    sliding_window: int | None = window_size(None)
    num_local_experts: int = count(8, spelling="num_experts")
    num_experts_per_tok: int = count(2)

    def layer(self, index: int) -> Layer:
        experts = ExpertsMlp(self.num_local_experts, self.num_experts_per_tok, self.intermediate_size, self.hidden_act)
        return super().layer(index)._replace(mlp=experts)


class Phi3(LlamaLike):
    model_type = "phi3"

    vocab_size: int = size(32064)
    hidden_size: int = size(3072)
    intermediate_size: int = size(8192)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    max_position_embeddings: int = positions(4096)
    sliding_window: int | None = window_size(None)
    resid_pdrop: float = rate(0.0)

    def window(self) -> int | None:
        return self.sliding_window or None

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=SelfAttention(self.head_sizes(), self.attention_dropout, window=self.window(), joint_qkv=True),
            mlp=JointGatedMlp(self.intermediate_size, self.hidden_act),
            norm=llama_norm,
            dropout=self.resid_pdrop,
        )


class Olmo(LlamaLike):
    model_type = "olmo"

    vocab_size: int = size(50304)
    hidden_size: int = size(4096)
    intermediate_size: int = size(11008)
    num_hidden_layers: int = layer_count(32)
    num_attention_heads: int = size(32)
    max_position_embeddings: int = positions(2048)
    attention_bias: bool = flag(False)

    def mixer(self) -> SelfAttention:
        return SelfAttention(
            self.head_sizes(), self.attention_dropout, bias=self.attention_bias, rotary_keeps_dtype=True
        )

    def layer(self, index: int) -> Layer:
        return Layer(mixer=self.mixer(), mlp=GatedMlp(self.intermediate_size, self.hidden_act), norm=olmo_norm)


class Olmo2(Olmo):
    model_type = "olmo2"

    def layer(self, index: int) -> Layer:
        return Layer(
            mixer=self.mixer()._replace(full_width_norm=gemma_norm),
            mlp=GatedMlp(self.intermediate_size, self.hidden_act),
            norm=gemma_norm,
            norm_before=False,
            norm_after=True,
        )
