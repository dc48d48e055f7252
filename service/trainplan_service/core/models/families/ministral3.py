"""Ministral 3 and Devstral 2: Mistral's layers, with no window by default."""

from trainplan_service.core.models.families.mistral import Mistral
from trainplan_service.core.models.keys import count, layer_count, positions, size, window_size


class Ministral3(Mistral):
    model_type = "ministral3"

    vocab_size: int = size(131072)
    num_hidden_layers: int = layer_count(34)
    head_dim: int = count(128)
    max_position_embeddings: int = positions(262144)
    sliding_window: int | None = window_size(None)
    layer_types = ()


FAMILY = Ministral3
