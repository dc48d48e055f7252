"""Decoders with layer norm and an ungated MLP, each with a layer of its own: GPT-2, GPT-NeoX (Pythia), Phi 1 and 2."""

from trainplan_service.core.models.decoder import Decoder
from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import choice, derived, flag, layer_count, optional, positions, rate, size
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.attention import Heads, attend, rotary
from trainplan_service.core.models.parts.linear import kept_as_a_leaf, linear, matrix
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import layer_norm


class Gpt2(Decoder):
    model_type = "gpt2"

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
        g.layers(self._layer, self.num_hidden_layers)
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


class GptNeoX(Decoder):
    model_type = "gpt_neox"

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
        g.layers(self._layer, self.num_hidden_layers)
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
        g.layers(self._layer, self.num_hidden_layers)
        g.block(lambda g, x: self.predict(g, layer_norm(g, x), bias=True))

    def _layer(self, g: Graph, x: Tensor) -> Tensor:
        """Attention and the MLP run side by side, on one normed input."""
        sizes = self.head_sizes()
        normed = g.hold(layer_norm(g, x))
        q = linear(g, normed, "self_attn.q_proj", x.width, bias=True)
        k = linear(g, normed, "self_attn.k_proj", sizes.key_width, bias=True)
        v = linear(g, normed, "self_attn.v_proj", sizes.key_width, bias=True)
        if self.qk_layernorm:  # with a weight and a bias as wide as one head
            q, k = g.upcast(q), g.upcast(k)
            q = g.op(q, saves=(q,), weight=g.vector(2 * sizes.head_dim, kind="norms"))
            k = g.op(k, saves=(k,), weight=g.vector(2 * sizes.head_dim, kind="norms"))
        heads = Heads(self.num_attention_heads, dropout=self.attention_dropout, head_major=True)
        mixed = attend(g, rotary(g, q), rotary(g, k), v, heads)
        from_attention = linear(g, mixed, "self_attn.dense", x.width, bias=True, to_stream=True)
        from_mlp = PlainMlp(self.intermediate_size, self.hidden_act, "mlp.fc1", "mlp.fc2")(g, normed)
        return g.op(x, g.dropout(from_attention, self.resid_pdrop), g.dropout(from_mlp, self.resid_pdrop))
