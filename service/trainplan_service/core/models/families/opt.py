"""OPT and Galactica: learned positions, layer norm and an ungated MLP."""

from trainplan_service.core.models.decoder import Decoder
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Body, Graph
from trainplan_service.core.models.keys import choice, derived, flag, layer_count, positions, rate, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.attention import Heads, attend
from trainplan_service.core.models.parts.linear import kept_as_a_leaf, linear, matrix
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import layer_norm
from trainplan_service.core.models.stack import repeat

POSITION_OFFSET = 2  # unused rows at the start of the position table


class Opt(Decoder):
    model_type = "opt"
    root = "model.decoder"

    vocab_size: int = size(50272)
    hidden_size: int = size(768)
    ffn_dim: int = size(3072)
    num_hidden_layers: int = layer_count(12)
    num_attention_heads: int = size(12)
    max_position_embeddings: int = positions(2048)
    word_embed_proj_dim: int | None = derived()
    activation_function: str = choice("relu", ACTIVATIONS)
    do_layer_norm_before: bool = flag(True)
    has_no_last_norm: bool = flag(False, spelling="_remove_final_layer_norm")
    layer_norm_elementwise_affine: bool = flag(True)
    enable_bias: bool = flag(True)
    dropout: float = rate(0.1)
    attention_dropout: float = rate(0.0)
    tie_word_embeddings: bool = flag(True)

    @property
    def embedding_width(self) -> int:
        return self.word_embed_proj_dim or self.hidden_size

    def build(self, g: Graph) -> None:
        g.block(self._embed)
        repeat(g, f"{self.root}.layers", self._layer, self.num_hidden_layers)
        g.block(self._head)

    def _embed(self, g: Graph, _: Tensor) -> Tensor:
        x = self.embed_tokens(g, "embed_tokens", width=self.embedding_width)
        saved = kept_as_a_leaf(g, x)
        if self.embedding_width != self.hidden_size:
            x = linear(g, x, "project_in", self.hidden_size, to_stream=True)
        position_table = matrix(g, self.max_position_embeddings + POSITION_OFFSET, self.hidden_size)
        return g.op(x, saves=saved, weight=position_table, element_bytes=g.recipe.bytes_per("embeddings"))

    def _layer(self, g: Graph, x: Tensor) -> Tensor:
        mlp = PlainMlp(self.ffn_dim, self.activation_function, "fc1", "fc2", bias=self.enable_bias)
        branches: tuple[Body, ...] = (self._attention, mlp)
        for branch in branches:
            source = g.hold(self._norm(g, x)) if self.do_layer_norm_before else x
            x = g.op(x, g.dropout(branch(g, source), self.dropout))
            if not self.do_layer_norm_before:
                x = self._norm(g, x)
        return x

    def _attention(self, g: Graph, x: Tensor) -> Tensor:
        q, k, v = (linear(g, x, f"self_attn.{name}_proj", x.width, bias=self.enable_bias) for name in "qkv")
        mixed = attend(g, g.op(q), k, v, Heads(self.num_attention_heads, dropout=self.attention_dropout))
        return linear(g, mixed, "self_attn.out_proj", x.width, bias=self.enable_bias, to_stream=True)

    def _norm(self, g: Graph, x: Tensor) -> Tensor:
        if self.layer_norm_elementwise_affine:
            return layer_norm(g, x)
        wide = g.upcast(x)
        return g.op(wide, saves=(wide,))

    def _head(self, g: Graph, x: Tensor) -> Tensor:
        if self.do_layer_norm_before and not self.has_no_last_norm:
            x = self._norm(g, x)
        if self.embedding_width != self.hidden_size:
            x = linear(g, x, "project_out", self.embedding_width, to_stream=True)
        return self.predict(g, x)


FAMILY = Opt
