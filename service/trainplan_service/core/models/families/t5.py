"""T5 and Flan-T5: two towers, an encoder over the source's tokens and a decoder over the target's.

Flan-T5's head is counted untied, as `from_pretrained` loads it. Built from its config alone, transformers 5 ties it.
"""

from functools import partial

from trainplan_service.core.models.description import Op, Tensor
from trainplan_service.core.models.dimensions import TARGET_TOKENS, TOKENS, WEIGHT, Dimension, shared_scores, stream
from trainplan_service.core.models.family import Transformer
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import MOST_LAYERS, choice, count, derived, flag, layer_count, rate, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS, activation, gate
from trainplan_service.core.models.parts.attention import Heads, attend
from trainplan_service.core.models.parts.heads import language_head
from trainplan_service.core.models.parts.linear import embedding, linear
from trainplan_service.core.models.parts.norms import t5_norm
from trainplan_service.core.models.stack import repeat

FEED_FORWARDS = ACTIVATIONS | {f"gated-{name}" for name in ACTIVATIONS}


class T5(Transformer):
    model_type = "t5"
    tasks = ("seq2seq_lm",)
    attention = ("sdpa", "eager")

    vocab_size: int = size(32128)
    hidden_size: int = size(512, spelling="d_model")
    head_dim: int = count(64, spelling="d_kv")
    intermediate_size: int = size(2048, spelling="d_ff")
    num_hidden_layers: int = layer_count(6, spelling="num_layers")
    num_decoder_layers: int | None = derived(most=MOST_LAYERS)
    num_attention_heads: int = size(8, spelling="num_heads")
    relative_attention_num_buckets: int = count(32)
    dropout_rate: float = rate(0.1)
    feed_forward_proj: str = choice("relu", FEED_FORWARDS)
    tie_word_embeddings: bool = flag(True)

    def build(self, g: Graph) -> None:
        g.block(self._start_encoder)
        repeat(g, "encoder.block", self._encoder_layer, self.num_hidden_layers)
        g.block(self._start_decoder)
        encoded = g.towers["encoder"]
        decoder_layers = self.num_decoder_layers or self.num_hidden_layers
        repeat(g, "decoder.block", partial(self._decoder_layer, encoded=encoded), decoder_layers)
        g.block(self._predict)

    def _start_encoder(self, g: Graph, _: Tensor) -> Tensor:
        x = embedding(g, "shared", self.vocab_size, self.hidden_size, self.tie_word_embeddings)
        return self._add_position_biases(g, x, over_keys=(TOKENS,))

    def _start_decoder(self, g: Graph, x: Tensor) -> Tensor:
        """The encoder's output stays for every decoder layer. The shared embedding makes a second gradient here."""
        encoded = g.towers["encoder"] = g.dropout(t5_norm(g, x), self.dropout_rate)
        target = Tensor(stream(TARGET_TOKENS), x.width, g.recipe.bytes_per("embeddings"))
        op = Op(inputs=(encoded,), output=target, saved=(encoded,))
        if g.trains_base:  # that gradient, and its sum with the first
            gradient = Tensor(WEIGHT, self.vocab_size * self.hidden_size, target.element_bytes)
            op.backward_temporaries = (gradient, gradient)
        g.record(op)
        target.needs_grad = g.trains_base or g.recipe.embedding_needs_grad
        return self._add_position_biases(g, target, over_keys=(TARGET_TOKENS, TOKENS))

    def _add_position_biases(self, g: Graph, x: Tensor, over_keys: tuple[Dimension, ...]) -> Tensor:
        """A tower's layers share its biases: a learned one for self-attention and, in the decoder, one of zeros."""
        heads, element_bytes = self.num_attention_heads, g.recipe.bytes_per("others")
        biases = tuple(Tensor(shared_scores(x.positions, keys), heads, element_bytes) for keys in over_keys)
        table = g.vector(self.relative_attention_num_buckets * heads)
        return g.dropout(g.op(x, saves=biases, weight=table), self.dropout_rate)

    def _encoder_layer(self, g: Graph, x: Tensor) -> Tensor:
        return self._mlp(g, self._attention(g, x), "layer.1.DenseReluDense")

    def _decoder_layer(self, g: Graph, x: Tensor, encoded: Tensor) -> Tensor:
        return self._mlp(g, self._attention(g, self._attention(g, x), encoded), "layer.2.DenseReluDense")

    def _attention(self, g: Graph, x: Tensor, encoded: Tensor | None = None) -> Tensor:
        """Over x itself, or over the encoder's output."""
        path = "layer.1.EncDecAttention" if encoded else "layer.0.SelfAttention"
        width = self.num_attention_heads * self.head_dim
        normed = t5_norm(g, x)
        q = linear(g, normed, f"{path}.q", width)
        k = linear(g, encoded or normed, f"{path}.k", width)
        v = linear(g, encoded or normed, f"{path}.v", width)
        heads = Heads(
            self.num_attention_heads,
            causal=False,  # The decoder's mask is part of its bias.
            dropout=self.dropout_rate,
            softmax="plain",
            position_bias="zeros" if encoded else "learned",
            cached=x.positions == TARGET_TOKENS,
        )
        projected = linear(g, attend(g, q, k, v, heads), f"{path}.o", x.width, to_stream=True)
        return g.op(x, g.dropout(projected, self.dropout_rate))

    def _mlp(self, g: Graph, x: Tensor, path: str) -> Tensor:
        normed = t5_norm(g, x)
        name = "gelu_new" if self.feed_forward_proj == "gated-gelu" else self.feed_forward_proj.removeprefix("gated-")
        if self.feed_forward_proj.startswith("gated-"):
            gates = linear(g, normed, f"{path}.wi_0", self.intermediate_size)
            values = linear(g, normed, f"{path}.wi_1", self.intermediate_size)
            y = gate(g, gates, values, name)
        else:
            y = activation(g, linear(g, normed, f"{path}.wi", self.intermediate_size), name)
        y = g.cast(g.dropout(y, self.dropout_rate), g.recipe.bytes_per("others"))
        return g.op(x, g.dropout(linear(g, y, f"{path}.wo", x.width, to_stream=True), self.dropout_rate))

    def _predict(self, g: Graph, x: Tensor) -> Tensor:
        rescaled = g.op(g.dropout(t5_norm(g, x), self.dropout_rate))
        return language_head(g, rescaled, self.vocab_size, upcasts=False)


FAMILY = T5
