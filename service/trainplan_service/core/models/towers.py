"""The vision towers of multimodal models. A tower counts as frozen weights, and no image goes through it."""

from trainplan_service.core.models.keys import LARGEST_IMAGE, ConfigKeys, count, flag, layer_count, size


class VisionTower(ConfigKeys):
    """The keys of a vision_config."""

    hidden_size: int

    def parameters(self) -> int:
        raise NotImplementedError


def _encoder_layer(width: int, mlp_width: int) -> int:
    """The parameters of a ViT layer."""
    attention = 4 * (width * width + width)
    mlp = 2 * width * mlp_width + mlp_width + width
    two_layer_norms = 4 * width
    return attention + mlp + two_layer_norms


class PlainTower(VisionTower):
    """The keys that most towers have."""

    hidden_size: int = size(768)
    intermediate_size: int = size(3072)
    num_hidden_layers: int = layer_count(12)
    num_channels: int = count(3)
    image_size: int = count(224, most=LARGEST_IMAGE)
    patch_size: int = count(16)

    @property
    def patches(self) -> int:
        return (self.image_size // self.patch_size) ** 2

    @property
    def patch_matrix(self) -> int:
        return self.num_channels * self.patch_size**2 * self.hidden_size


class SiglipTower(PlainTower):
    vision_use_head: bool = flag(True)

    def parameters(self) -> int:
        width = self.hidden_size
        layer = _encoder_layer(width, self.intermediate_size)
        embeddings = self.patch_matrix + width + self.patches * width
        last_layer_norm = 2 * width
        # The pooling head is a layer with a learned query in place of one of its layer norms.
        head = layer - 2 * width + width if self.vision_use_head else 0
        return embeddings + self.num_hidden_layers * layer + last_layer_norm + head


class IdeficsTower(SiglipTower):
    vision_use_head = False

    hidden_size: int = size(1152)
    patch_size: int = count(32)


class ClipTower(PlainTower):
    patch_size: int = count(32)

    def parameters(self) -> int:
        width = self.hidden_size
        class_token = width
        embeddings = self.patch_matrix + class_token + (self.patches + 1) * width
        two_layer_norms = 4 * width
        return embeddings + self.num_hidden_layers * _encoder_layer(width, self.intermediate_size) + two_layer_norms


class PixtralTower(PlainTower):
    """Llama's layers, with rotary positions."""

    hidden_size: int = size(1024)
    intermediate_size: int = size(4096)
    num_hidden_layers: int = layer_count(24)

    def parameters(self) -> int:
        width = self.hidden_size
        layer = 4 * width * width + 3 * width * self.intermediate_size + 2 * width
        first_norm = width
        return self.patch_matrix + first_norm + self.num_hidden_layers * layer


class Qwen35Tower(VisionTower):
    depth: int = layer_count(27)
    hidden_size: int = size(1152)
    intermediate_size: int = size(4304)
    in_channels: int = count(3)
    patch_size: int = count(16)
    temporal_patch_size: int = count(2)
    spatial_merge_size: int = count(2)
    num_position_embeddings: int = count(2304)
    out_hidden_size: int = count(3584)

    def parameters(self) -> int:
        width = self.hidden_size
        patch_embedding = (self.in_channels * self.temporal_patch_size * self.patch_size**2 + 1) * width
        position_embedding = self.num_position_embeddings * width
        layers = self.depth * _encoder_layer(width, self.intermediate_size)
        # A layer norm, and an MLP with biases over the patches that make one token.
        merged_width = self.spatial_merge_size**2 * width
        merger = 2 * width + (merged_width + 1) * merged_width + (merged_width + 1) * self.out_hidden_size
        return patch_embedding + position_embedding + layers + merger
