"""ResNet, with a classifier."""

from functools import partial
from math import isqrt

from trainplan_service.core.errors import RefusalError
from trainplan_service.core.exact import ceil_div
from trainplan_service.core.models.description import INDEX, Tensor
from trainplan_service.core.models.dimensions import EXAMPLE
from trainplan_service.core.models.families.vit import batch_of_pixels
from trainplan_service.core.models.family import Family, Shape
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import (
    MOST_LAYERS,
    choice,
    count,
    flag,
    list_of,
    whole_number,
)
from trainplan_service.core.models.parts.activations import ACTIVATIONS, activation
from trainplan_service.core.models.parts.heads import classifier_layer
from trainplan_service.core.models.parts.linear import matmul, matrix

MOST_STAGES = 16
BOTTLENECK = 4  # how much narrower a bottleneck block is inside
IMAGENET_SIZE = 224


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
        pixels = batch_of_pixels(g, self.num_channels)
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


FAMILY = ResNet
