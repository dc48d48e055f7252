"""Phi 1 and 2: attention and an ungated MLP side by side."""

from trainplan_service.core.models.decoder import Decoder
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import choice, flag, layer_count, optional, positions, rate, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.attention import Heads, attend, rotary
from trainplan_service.core.models.parts.linear import linear
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import layer_norm
from trainplan_service.core.models.stack import repeat


class Phi(Decoder):
    model_type = "phi"

    vocab_size: int = size(51200)
    hidden_size: int = size(2048)
    intermediate_size: int = size(8192)
    num_hidden_layers: int = layer_count(24)
    num_attention_heads: int = size(32)
    num_key_value_heads: int | None = optional(None)
    max_position_embeddings: int = positions(2048)
    hidden_act: str = choice("gelu_new", ACTIVATIONS)
    resid_pdrop: float = rate(0.0)
    embd_pdrop: float = rate(0.0)
    attention_dropout: float = rate(0.0)
    qk_layernorm: bool = flag(False)

    def build(self, g: Graph) -> None:
        g.block(lambda g, _: g.dropout(self.embed_tokens(g, "embed_tokens"), self.embd_pdrop))
        repeat(g, "model.layers", self._layer, self.num_hidden_layers)
        g.block(lambda g, x: self.predict(g, layer_norm(g, x), bias=True))

    def _layer(self, g: Graph, x: Tensor) -> Tensor:
        """Attention and the MLP run side by side, on one normed input."""
        sizes = self.head_sizes()
        normed = g.hold(layer_norm(g, x))
        q = linear(g, normed, "self_attn.q_proj", x.width, bias=True)
        k = linear(g, normed, "self_attn.k_proj", sizes.key_width, bias=True)
        v = linear(g, normed, "self_attn.v_proj", sizes.key_width, bias=True)
        if self.qk_layernorm:
            q, k = layer_norm(g, q, sizes.head_dim), layer_norm(g, k, sizes.head_dim)
        heads = Heads(self.num_attention_heads, dropout=self.attention_dropout, head_major=True)
        mixed = attend(g, rotary(g, q), rotary(g, k), v, heads)
        from_attention = linear(g, mixed, "self_attn.dense", x.width, bias=True, to_stream=True)
        from_mlp = PlainMlp(self.intermediate_size, self.hidden_act, "mlp.fc1", "mlp.fc2")(g, normed)
        return g.op(x, g.dropout(from_attention, self.resid_pdrop), g.dropout(from_mlp, self.resid_pdrop))


FAMILY = Phi
