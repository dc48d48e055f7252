"""What decoders share: an embedding, then layers that each have a mixer, an MLP and a norm, then a head."""

from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.family import Transformer
from trainplan_service.core.models.graph import Body, Graph
from trainplan_service.core.models.keys import choice, derived, flag, optional, rate
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.experts import ExpertsMlp
from trainplan_service.core.models.parts.heads import classifier_layer, language_head
from trainplan_service.core.models.parts.linear import embedding
from trainplan_service.core.models.parts.mixers import SelfAttention
from trainplan_service.core.models.parts.norms import Norm

SLIDING_OR_FULL = ("sliding_attention", "full_attention")  # the usual values of layer_types


class Layer(NamedTuple):
    """x + mixer(norm(x)), and then x + mlp(norm(x))."""

    mixer: Body
    mlp: Body
    norm: Norm
    norm_before: bool = True  # each branch
    norm_after: bool = False
    dropout: float = 0.0  # on each branch's output

    def __call__(self, g: Graph, x: Tensor) -> Tensor:
        for branch in (self.mixer, self.mlp):
            y = branch(g, g.hold(self.norm(g, x)) if self.norm_before else x)
            if self.norm_after:
                y = self.norm(g, y)
            x = g.op(x, g.dropout(y, self.dropout))
        return x


class Decoder(Transformer):
    """The two ends of any decoder."""

    vocab_size: int
    tie_word_embeddings: bool = flag(False)
    final_logit_softcapping: float | None = None
    left_over_parameters: int = 0  # that make a typical model's count exact

    def embed_tokens(self, g: Graph, path: str) -> Tensor:
        tied = self.tie_word_embeddings and g.recipe.task == "causal_lm"
        x = embedding(g, path, self.vocab_size, self.hidden_size, tied)
        if self.tower_parameters:
            x = g.apply_in_place(g.vector(self.tower_parameters, trained=False), x)
        if self.left_over_parameters:
            x = g.apply_in_place(g.vector(self.left_over_parameters), x)
        return x

    def predict(self, g: Graph, x: Tensor, bias: bool = False) -> Tensor:
        if g.recipe.task == "sequence_classification":
            return classifier_layer(g, x, self.num_labels, bias=False)
        capped = bool(self.final_logit_softcapping)
        return language_head(g, x, self.vocab_size, tied=self.tie_word_embeddings, capped=capped, bias=bias)


class LayeredDecoder(Decoder):
    """A decoder whose layers are `Layer`s. A family declares its keys, and says what the layer at each index is."""

    def layer(self, index: int) -> Layer:
        raise NotImplementedError

    def build(self, g: Graph) -> None:
        last_norm = self.layer(self.num_hidden_layers - 1).norm
        g.block(lambda g, _: self.embed_tokens(g, "embed_tokens"))
        for layer, count in self._runs_of_layers:
            g.layers(layer, count)
        g.block(lambda g, x: self.predict(g, last_norm(g, x)))

    @cached_property
    def _runs_of_layers(self) -> list[tuple[Layer, int]]:
        """Equal layers in a row are described once, with their count."""
        layers = _regrouped([self.layer(index) for index in range(self.num_hidden_layers)])
        return [(layer, len(list(run))) for layer, run in groupby(layers)]


def _regrouped(layers: list[Layer]) -> list[Layer]:
    """Brings equal layers together, so that depth costs nothing later.

    The first layers keep their order until each kind of mixer and MLP has come once. LoRA may adapt only one kind, and
    then the layers before it save nothing. Of the rest, those that hold more go last, where the backward pass starts
    with the most memory live.
    """
    first_seen: dict[Layer, int] = {}
    first_of_kind: dict[tuple[type, type], int] = {}
    for index, layer in enumerate(layers):
        first_seen.setdefault(layer, index)
        first_of_kind.setdefault((type(layer.mixer), type(layer.mlp)), index)
    in_order = max(first_of_kind.values()) + 1 if len(first_of_kind) > 1 else 0

    def place(layer: Layer) -> tuple[bool, bool, int]:
        has_experts = isinstance(layer.mlp, ExpertsMlp)
        slides = isinstance(layer.mixer, SelfAttention) and layer.mixer.window is not None
        return has_experts, slides, first_seen[layer]

    return layers[:in_order] + sorted(layers[in_order:], key=place)


def type_at(layer_types: tuple[str, ...], index: int) -> str:
    """A list that is shorter than the model, as after a change of num_hidden_layers by hand, repeats."""
    return layer_types[index % len(layer_types)]


class LlamaLike(LayeredDecoder):
    """The keys that Llama and all its descendants have."""

    heads_must_divide_width = False

    intermediate_size: int
    num_key_value_heads: int | None = optional(None)
    head_dim: int | None = derived()
    hidden_act: str = choice("silu", ACTIVATIONS, spelling="hidden_activation")
    attention_dropout: float = rate(0.0)
