"""Text encoders with a classifier: BERT, RoBERTa, DistilBERT and ModernBERT."""

from functools import partial
from typing import ClassVar, NamedTuple

from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.family import Transformer
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import choice, count, flag, layer_count, positions, rate, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS, gate_halves
from trainplan_service.core.models.parts.attention import Heads, attend, rotary
from trainplan_service.core.models.parts.heads import classifier_layer, pool
from trainplan_service.core.models.parts.linear import embedding, kept_as_a_leaf, linear, matrix
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import layer_norm


class Paths(NamedTuple):
    """Of a layer's linear modules."""

    query: str
    key: str
    value: str
    output: str
    up: str
    down: str


def _held_by_the_model(g: Graph, embedded: Tensor) -> Tensor:
    """A variable holds the embeddings while the layers run. That costs memory where the first layer saves copies."""
    if g.recipe.autocast:
        g.cache(embedded)
    return embedded


class Bert(Transformer):
    model_type = "bert"
    tasks = ("sequence_classification",)
    has_pooler: ClassVar[bool] = True  # in the base model; the others have that layer in their classifier
    drops_attention_output: ClassVar[bool] = True
    paths: ClassVar[Paths] = Paths(
        query="attention.self.query",
        key="attention.self.key",
        value="attention.self.value",
        output="attention.output.dense",
        up="intermediate.dense",
        down="output.dense",
    )

    vocab_size: int = size(30522)
    hidden_size: int = size(768)
    intermediate_size: int = size(3072)
    num_hidden_layers: int = layer_count(12)
    num_attention_heads: int = size(12)
    max_position_embeddings: int = positions(512)
    hidden_act: str = choice("gelu", ACTIVATIONS)
    hidden_dropout_prob: float = rate(0.1)
    attention_probs_dropout_prob: float = rate(0.1)
    type_vocab_size: int = count(2)

    def build(self, g: Graph) -> None:
        g.block(self._embed)
        g.layers(self._layer, self.num_hidden_layers)
        g.block(self._classify)

    def _embed(self, g: Graph, _: Tensor) -> Tensor:
        x = embedding(g, "word_embeddings", self.vocab_size, self.hidden_size)
        positions_and_types = matrix(g, self.max_position_embeddings + self.type_vocab_size, self.hidden_size)
        x = g.op(x, saves=kept_as_a_leaf(g, x), weight=positions_and_types)
        return _held_by_the_model(g, g.dropout(layer_norm(g, x), self.hidden_dropout_prob))

    def _layer(self, g: Graph, x: Tensor) -> Tensor:
        q = linear(g, x, self.paths.query, x.width, bias=True)
        k = linear(g, x, self.paths.key, x.width, bias=True)
        v = linear(g, x, self.paths.value, x.width, bias=True)
        dropout = self.attention_probs_dropout_prob
        heads = Heads(self.num_attention_heads, causal=False, cached=False, dropout=dropout, softmax="plain")
        mixed = attend(g, q, k, v, heads)
        projected = linear(g, mixed, self.paths.output, x.width, bias=True, to_stream=True)
        if self.drops_attention_output:
            projected = g.dropout(projected, self.hidden_dropout_prob)
        x = g.hold(layer_norm(g, g.op(x, projected)))

        mlp = PlainMlp(self.intermediate_size, self.hidden_act, self.paths.up, self.paths.down)
        return layer_norm(g, g.op(x, g.hold(g.dropout(mlp(g, x), self.hidden_dropout_prob))))

    def _classify(self, g: Graph, x: Tensor) -> Tensor:
        x = pool(g, x)
        x = linear(g, x, "pooler.dense", x.width, bias=True) if self.has_pooler else classifier_layer(g, x, x.width)
        return classifier_layer(g, x, self.num_labels)


class XlmRoberta(Bert):
    model_type = "xlm-roberta"
    has_pooler = False


class Roberta(XlmRoberta):
    model_type = "roberta"

    vocab_size: int = size(50265)


class DistilBert(Bert):
    model_type = "distilbert"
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


class ModernBert(Transformer):
    model_type = "modernbert"
    tasks = ("sequence_classification",)

    vocab_size: int = size(50368)
    hidden_size: int = size(768)
    intermediate_size: int = size(1152)
    num_hidden_layers: int = layer_count(22)
    num_attention_heads: int = size(12)
    max_position_embeddings: int = positions(8192)
    hidden_activation: str = choice("gelu", ACTIVATIONS)
    local_attention: int = count(128)
    global_attn_every_n_layers: int = count(3)
    norm_bias: bool = flag(False)
    attention_bias: bool = flag(False)
    mlp_bias: bool = flag(False)
    classifier_bias: bool = flag(False)
    attention_dropout: float = rate(0.0)
    embedding_dropout: float = rate(0.0)
    mlp_dropout: float = rate(0.0)

    def window(self) -> int:
        """A token sees itself, and half of local_attention to each side."""
        return self.local_attention // 2 + 1

    def build(self, g: Graph) -> None:
        """The first layer is global, and needs no norm before its attention since the embedding ends with one."""
        later = self.num_hidden_layers - 1
        later_global = later // self.global_attn_every_n_layers
        g.block(self._embed)
        g.layers(partial(self._layer, window=None, norm_first=False), 1)
        g.layers(partial(self._layer, window=self.window(), norm_first=True), later - later_global)
        g.layers(partial(self._layer, window=None, norm_first=True), later_global)
        g.block(self._classify)

    def _embed(self, g: Graph, _: Tensor) -> Tensor:
        x = embedding(g, "tok_embeddings", self.vocab_size, self.hidden_size)
        return _held_by_the_model(g, g.dropout(layer_norm(g, x, self.norm_bias), self.embedding_dropout))

    def _layer(self, g: Graph, x: Tensor, window: int | None, norm_first: bool) -> Tensor:
        normed = layer_norm(g, x, self.norm_bias) if norm_first else x
        joint = linear(g, normed, "attn.Wqkv", 3 * x.width, bias=self.attention_bias)
        q, k, v = (g.view(joint, x.width) for _ in range(3))
        heads = Heads(
            self.num_attention_heads, causal=False, cached=False, window=window, dropout=self.attention_dropout
        )
        mixed = attend(g, rotary(g, q, keeps_dtype=True), rotary(g, k, keeps_dtype=True), v, heads)
        projected = linear(g, mixed, "attn.Wo", x.width, bias=self.attention_bias, to_stream=True)
        x = g.op(x, g.hold(g.dropout(projected, self.attention_dropout)))

        normed = g.hold(layer_norm(g, x, self.norm_bias))
        both = linear(g, normed, "mlp.Wi", 2 * self.intermediate_size, bias=self.mlp_bias)
        gated = g.dropout(gate_halves(g, both, self.hidden_activation), self.mlp_dropout)
        return g.op(x, linear(g, gated, "mlp.Wo", x.width, bias=self.mlp_bias, to_stream=True))

    def _classify(self, g: Graph, x: Tensor) -> Tensor:
        x = pool(g, layer_norm(g, x, self.norm_bias))
        x = linear(g, x, "head.dense", x.width, bias=self.classifier_bias)
        return classifier_layer(g, layer_norm(g, x, self.norm_bias), self.num_labels)
