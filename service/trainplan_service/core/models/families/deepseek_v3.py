"""DeepSeek-V3: DeepSeek-V2's layers."""

from trainplan_service.core.models.families.deepseek_v2 import DeepSeekV2
from trainplan_service.core.models.keys import count, experts_size, layer_count, positions, size


class DeepSeekV3(DeepSeekV2):
    model_type = "deepseek_v3"
    mlp_bias = False

    vocab_size: int = size(129280)
    hidden_size: int = size(7168)
    intermediate_size: int = size(18432)
    num_hidden_layers: int = layer_count(61)
    num_attention_heads: int = size(128)
    max_position_embeddings: int = positions(4096)
    first_k_dense_replace: int = count(3, least=0)
    num_local_experts: int = experts_size(256, spelling="n_routed_experts")
    num_experts_per_tok: int = count(8)
    n_shared_experts: int = count(1, least=0)
    moe_intermediate_size: int = experts_size(2048)


FAMILY = DeepSeekV3
