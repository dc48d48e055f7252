"""GPT-NeoX and Pythia: layer norm, and an ungated MLP that may run beside attention."""

from trainplan_service.core.models.decoder import Decoder
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import choice, flag, layer_count, positions, rate, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.attention import Heads, attend, rotary
from trainplan_service.core.models.parts.linear import linear
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import layer_norm
from trainplan_service.core.models.stack import repeat


class GptNeoX(Decoder):
    model_type = "gpt_neox"
    root = "gpt_neox"

    vocab_size: int = size(50432)
    hidden_size: int = size(6144)
    intermediate_size: int = size(24576)
    num_hidden_layers: int = layer_count(44)
    num_attention_heads: int = size(64)
    max_position_embeddings: int = positions(2048)
    hidden_act: str = choice("gelu", ACTIVATIONS)
    attention_dropout: float = rate(0.0)
    dropout: float = rate(0.0, spelling="hidden_dropout")
    use_parallel_residual: bool = flag(True)
    attention_bias: bool = flag(True)

    def build(self, g: Graph) -> None:
        g.block(lambda g, _: g.dropout(self.embed_tokens(g, "embed_in"), self.dropout))
        repeat(g, "gpt_neox.layers", self._layer, self.num_hidden_layers)
        g.block(lambda g, x: self.predict(g, layer_norm(g, x)))

    def _layer(self, g: Graph, x: Tensor) -> Tensor:
        joint = linear(g, layer_norm(g, x), "attention.query_key_value", 3 * x.width, bias=self.attention_bias)
        q, k, v = (g.view(joint, x.width) for _ in range(3))
        heads = Heads(self.num_attention_heads, dropout=self.attention_dropout, head_major=True)
        mixed = attend(g, rotary(g, q), rotary(g, k), v, heads)
        projected = linear(g, mixed, "attention.dense", x.width, bias=self.attention_bias, to_stream=True)
        attended = g.op(x, g.dropout(projected, self.dropout))

        normed = layer_norm(g, x if self.use_parallel_residual else attended)
        mlp = PlainMlp(self.intermediate_size, self.hidden_act, "mlp.dense_h_to_4h", "mlp.dense_4h_to_h")
        return g.op(attended, g.dropout(mlp(g, normed), self.dropout))


FAMILY = GptNeoX
