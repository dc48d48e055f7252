"""ViT, with a classifier."""

from trainplan_service.core.models.description import Tensor
from trainplan_service.core.models.dimensions import EXAMPLE, PATCHES, stream
from trainplan_service.core.models.family import Shape, Transformer
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import (
    LARGEST_IMAGE,
    choice,
    count,
    flag,
    layer_count,
    rate,
    size,
)
from trainplan_service.core.models.parts.activations import ACTIVATIONS
from trainplan_service.core.models.parts.attention import Heads, attend
from trainplan_service.core.models.parts.heads import classifier_layer, pool
from trainplan_service.core.models.parts.linear import kept_as_a_leaf, linear, matmul, matrix
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import layer_norm
from trainplan_service.core.models.stack import repeat


def batch_of_pixels(g: Graph, channels: int) -> Tensor:
    """The batch, which the training loop holds for the whole step."""
    return g.new(Tensor(EXAMPLE, channels * g.recipe.image_size**2, g.recipe.bytes_per("others")))


class Vit(Transformer):
    model_type = "vit"
    tasks = ("image_classification",)

    hidden_size: int = size(768)
    intermediate_size: int = size(3072)
    num_hidden_layers: int = layer_count(12)
    num_attention_heads: int = size(12)
    hidden_act: str = choice("gelu", ACTIVATIONS)
    hidden_dropout_prob: float = rate(0.0)
    attention_probs_dropout_prob: float = rate(0.0)
    image_size: int = count(224, most=LARGEST_IMAGE)
    patch_size: int = count(16)
    num_channels: int = count(3)
    qkv_bias: bool = flag(True)

    def shape(self) -> Shape:
        return super().shape()._replace(image_size=self.image_size, patch_size=self.patch_size)

    def build(self, g: Graph) -> None:
        g.block(self._embed)
        repeat(g, "vit.layers", self._layer, self.num_hidden_layers)
        g.block(lambda g, x: classifier_layer(g, pool(g, layer_norm(g, x)), self.num_labels))

    def _embed(self, g: Graph, _: Tensor) -> Tensor:
        pixels = batch_of_pixels(g, self.num_channels)
        projection = matrix(g, self.hidden_size, self.num_channels * self.patch_size**2)
        x = matmul(g, pixels, projection, self.hidden_size, stream(PATCHES))
        if g.recipe.embedding_needs_grad:
            x.needs_grad = True
        # A position for each patch, the class token and its position, and the projection's bias.
        vectors = g.vector(((self.image_size // self.patch_size) ** 2 + 3) * self.hidden_size)
        x = g.op(x, saves=(pixels, *kept_as_a_leaf(g, x)), weight=vectors, element_bytes=g.recipe.bytes_per("others"))
        return g.dropout(x, self.hidden_dropout_prob)

    def _layer(self, g: Graph, x: Tensor) -> Tensor:
        """The older names are transformers 4's."""
        normed = g.hold(layer_norm(g, x))
        q = linear(g, normed, "attention.q_proj", x.width, bias=self.qkv_bias, older_names=("query",))
        k = linear(g, normed, "attention.k_proj", x.width, bias=self.qkv_bias, older_names=("key",))
        v = linear(g, normed, "attention.v_proj", x.width, bias=self.qkv_bias, older_names=("value",))
        heads = Heads(self.num_attention_heads, causal=False, cached=False, dropout=self.attention_probs_dropout_prob)
        mixed = attend(g, q, k, v, heads)
        projected = linear(g, mixed, "attention.o_proj", x.width, bias=True, to_stream=True, older_names=("dense",))
        x = g.op(x, g.dropout(projected, self.hidden_dropout_prob))

        mlp = PlainMlp(self.intermediate_size, self.hidden_act, "mlp.fc1", "mlp.fc2", older_names=("dense",))
        return g.op(x, g.dropout(mlp(g, g.hold(layer_norm(g, x))), self.hidden_dropout_prob))


FAMILY = Vit
