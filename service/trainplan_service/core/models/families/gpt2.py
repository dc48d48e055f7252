"""GPT-2: layer norm, an ungated MLP and learned positions."""

from trainplan_service.core.models.decoder import Decoder
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import choice, derived, flag, layer_count, positions, rate, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.attention import Heads, attend
from trainplan_service.core.models.parts.linear import kept_as_a_leaf, linear, matrix
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import layer_norm
from trainplan_service.core.models.stack import repeat


class Gpt2(Decoder):
    model_type = "gpt2"
    root = "transformer"

    vocab_size: int = size(50257)
    hidden_size: int = size(768, spelling="n_embd")
    intermediate_size: int | None = derived(spelling="n_inner")
    num_hidden_layers: int = layer_count(12, spelling="n_layer")
    num_attention_heads: int = size(12, spelling="n_head")
    max_position_embeddings: int = positions(1024, spelling="n_positions")
    hidden_act: str = choice("gelu_new", ACTIVATIONS, spelling="activation_function")
    resid_pdrop: float = rate(0.1)
    embd_pdrop: float = rate(0.1)
    attn_pdrop: float = rate(0.1)
    tie_word_embeddings: bool = flag(True)

    def build(self, g: Graph) -> None:
        g.block(self._embed)
        repeat(g, "transformer.h", self._layer, self.num_hidden_layers)
        g.block(lambda g, x: self.predict(g, layer_norm(g, x)))

    def _embed(self, g: Graph, _: Tensor) -> Tensor:
        position_table = matrix(g, self.max_position_embeddings, self.hidden_size)
        x = self.embed_tokens(g, "wte")
        return g.dropout(g.op(x, saves=kept_as_a_leaf(g, x), weight=position_table), self.embd_pdrop)

    def _layer(self, g: Graph, x: Tensor) -> Tensor:
        joint = linear(g, g.hold(layer_norm(g, x)), "attn.c_attn", 3 * x.width, bias=True)
        q, k, v = (g.view(joint, x.width) for _ in range(3))
        mixed = attend(g, q, k, v, Heads(self.num_attention_heads, dropout=self.attn_pdrop, softmax="plain"))
        projected = linear(g, mixed, "attn.c_proj", x.width, bias=True, to_stream=True)
        x = g.op(x, g.hold(g.dropout(projected, self.resid_pdrop)))

        mlp = PlainMlp(self.intermediate_size or 4 * x.width, self.hidden_act, "mlp.c_fc", "mlp.c_proj")
        return g.op(x, g.dropout(mlp(g, g.hold(layer_norm(g, x))), self.resid_pdrop))


FAMILY = Gpt2
