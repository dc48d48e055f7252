"""Image classifiers: ViT and ResNet."""

from functools import partial
from math import isqrt

from trainplan_service.core.errors import RefusalError
from trainplan_service.core.exact import ceil_div
from trainplan_service.core.models.description import INDEX, Tensor
from trainplan_service.core.models.dimensions import EXAMPLE, PATCHES, stream
from trainplan_service.core.models.family import Family, Shape, Transformer
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import (
    MOST_LAYERS,
    choice,
    count,
    flag,
    layer_count,
    list_of,
    rate,
    size,
    whole_number,
)
from trainplan_service.core.models.parts.activations import ACTIVATIONS, activation
from trainplan_service.core.models.parts.attention import Heads, attend
from trainplan_service.core.models.parts.heads import classifier_layer, pool
from trainplan_service.core.models.parts.linear import kept_as_a_leaf, linear, matmul, matrix
from trainplan_service.core.models.parts.mlps import PlainMlp
from trainplan_service.core.models.parts.norms import layer_norm
from trainplan_service.core.models.towers import LARGEST_IMAGE

MOST_STAGES = 16
BOTTLENECK = 4  # how much narrower a bottleneck block is inside
IMAGENET_SIZE = 224


def _pixels(g: Graph, channels: int) -> Tensor:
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
        g.layers(self._layer, self.num_hidden_layers)
        g.block(lambda g, x: classifier_layer(g, pool(g, layer_norm(g, x)), self.num_labels))

    def _embed(self, g: Graph, _: Tensor) -> Tensor:
        pixels = _pixels(g, self.num_channels)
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


class ResNet(Family):
    """A tensor's width is its channels times its square area."""

    model_type = "resnet"
    tasks = ("image_classification",)

    num_channels: int = count(3)
    embedding_size: int = count(64)
    hidden_sizes: tuple[int, ...] = list_of(whole_number(), (256, 512, 1024, 2048), most=MOST_STAGES)
    depths: tuple[int, ...] = list_of(whole_number(most=MOST_LAYERS), (3, 4, 6, 3), most=MOST_STAGES)
    layer_type: str = choice("bottleneck", ("basic", "bottleneck"))
    hidden_act: str = choice("relu", ACTIVATIONS)
    downsample_in_first_stage: bool = flag(False)
    downsample_in_bottleneck: bool = flag(False)

    def check(self, path: str) -> None:
        if not self.depths or len(self.depths) != len(self.hidden_sizes):
            problem = "and hidden_sizes must each have one entry for every stage"
            raise RefusalError("INVALID_VALUE", f"{path}.depths", problem)

    def shape(self) -> Shape:
        return Shape(hidden_size=self.hidden_sizes[0], image_size=IMAGENET_SIZE)

    def build(self, g: Graph) -> None:
        g.block(self._stem)
        channels = self.embedding_size
        for index, (out, depth) in enumerate(zip(self.hidden_sizes, self.depths, strict=True)):
            stride = 2 if index > 0 or self.downsample_in_first_stage else 1
            g.block(partial(self._residual, channels=channels, out=out, stride=stride))
            g.block(partial(self._residual, channels=out, out=out, stride=1), depth - 1)
            channels = out
        g.block(self._classify)

    def _stem(self, g: Graph, _: Tensor) -> Tensor:
        pixels = _pixels(g, self.num_channels)
        x = self._activate(g, _convolve(g, pixels, self.num_channels, self.embedding_size, kernel=7, stride=2))
        pooled_width = self.embedding_size * _area_after(x, self.embedding_size, stride=2)
        where_the_maxima_are = Tensor(EXAMPLE, pooled_width, INDEX)
        return g.op(x, saves=(pixels, x, where_the_maxima_are), width=pooled_width)

    def _residual(self, g: Graph, x: Tensor, channels: int, out: int, stride: int) -> Tensor:
        if self.layer_type == "basic":
            y = self._activate(g, _convolve(g, x, channels, out, kernel=3, stride=stride))
            y = _convolve(g, y, out, out, kernel=3)
        else:
            narrow = max(out // BOTTLENECK, 1)
            first_stride, second_stride = (stride, 1) if self.downsample_in_bottleneck else (1, stride)
            y = self._activate(g, _convolve(g, x, channels, narrow, kernel=1, stride=first_stride))
            y = self._activate(g, _convolve(g, y, narrow, narrow, kernel=3, stride=second_stride))
            y = _convolve(g, y, narrow, out, kernel=1)
        shortcut = _convolve(g, x, channels, out, kernel=1, stride=stride) if channels != out or stride > 1 else x
        return self._activate(g, g.op(y, shortcut))

    def _activate(self, g: Graph, x: Tensor) -> Tensor:
        return activation(g, x, self.hidden_act)

    def _classify(self, g: Graph, x: Tensor) -> Tensor:
        averaged = g.op(x, saves=(x,), width=self.hidden_sizes[-1])
        return classifier_layer(g, averaged, self.num_labels)


def _convolve(g: Graph, x: Tensor, channels: int, out: int, kernel: int, stride: int = 1) -> Tensor:
    """A padded convolution, and then batch norm."""
    area = _area_after(x, channels, stride)
    y = matmul(g, x, matrix(g, out, channels * kernel**2), out * area, EXAMPLE, uses=area)
    return g.op(y, saves=(y,), weight=g.vector(2 * out), kernels=2)


def _area_after(x: Tensor, channels: int, stride: int) -> int:
    side = isqrt(x.width // channels)
    return ceil_div(side, stride) ** 2
