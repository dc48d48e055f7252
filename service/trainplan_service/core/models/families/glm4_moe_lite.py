"""GLM-4.7-Flash: DeepSeek-V3's layers."""

from trainplan_service.core.models.decoder import type_at
from trainplan_service.core.models.families.deepseek_v3 import DeepSeekV3
from trainplan_service.core.models.keys import (
    count,
    experts_size,
    layer_count,
    list_of,
    one_of,
    optional,
    positions,
    size,
)


class Glm4MoeLite(DeepSeekV3):
    model_type = "glm4_moe_lite"

    vocab_size: int = size(154880)
    hidden_size: int = size(2048)
    intermediate_size: int = size(10240)
    num_hidden_layers: int = layer_count(47)
    num_attention_heads: int = size(20)
    max_position_embeddings: int = positions(202752)
    qk_nope_head_dim: int = count(192)
    v_head_dim: int = count(256)
    num_local_experts: int = experts_size(64, spelling="n_routed_experts")
    num_experts_per_tok: int = count(4)
    moe_intermediate_size: int = experts_size(1536)
    q_lora_rank: int | None = optional(768)
    mlp_layer_types: tuple[str, ...] = list_of(one_of(("dense", "sparse")))

    def is_dense(self, index: int) -> bool:
        """transformers does not read first_k_dense_replace here."""
        if self.mlp_layer_types:
            return type_at(self.mlp_layer_types, index) == "dense"
        return index == 0


FAMILY = Glm4MoeLite
