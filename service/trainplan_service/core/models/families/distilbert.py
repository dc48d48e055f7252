"""DistilBERT: BERT under other names, with no token types."""

from trainplan_service.core.models.families.bert import Bert, MaskedHead, Paths
from trainplan_service.core.models.keys import choice, layer_count, rate, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS


class DistilBert(Bert):
    model_type = "distilbert"
    root = "distilbert"
    layers_name = "transformer.layer"
    masked_head = MaskedHead(transform="vocab_transform", decoder="vocab_projector")
    has_pooler = False
    drops_attention_output = False
    type_vocab_size = 0
    paths = Paths(
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        output="attention.out_lin",
        up="ffn.lin1",
        down="ffn.lin2",
    )

    hidden_size: int = size(768, spelling="dim")
    intermediate_size: int = size(3072, spelling="hidden_dim")
    num_hidden_layers: int = layer_count(6, spelling="n_layers")
    num_attention_heads: int = size(12, spelling="n_heads")
    hidden_act: str = choice("gelu", ACTIVATIONS, spelling="activation")
    hidden_dropout_prob: float = rate(0.1, spelling="dropout")
    attention_probs_dropout_prob: float = rate(0.1, spelling="attention_dropout")


FAMILY = DistilBert
