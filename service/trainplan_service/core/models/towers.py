"""The vision towers of multimodal models. A tower counts as frozen weights, and no image goes through it."""

from trainplan_service.core.models.keys import ConfigKeys, count, layer_count, size

LARGEST_IMAGE = 2**14  # pixels along a side
COLOURS = 3


class VisionTower(ConfigKeys):
    """The keys of a vision_config."""

    def parameters(self, text_width: int) -> int:
        """Of the tower, and of what projects its output into the text model."""
        raise NotImplementedError


def encoder_layer_parameters(width: int, mlp_width: int) -> int:
    """Of a ViT layer."""
    attention = 4 * (width * width + width)
    mlp = 2 * width * mlp_width + mlp_width + width
    two_layer_norms = 4 * width
    return attention + mlp + two_layer_norms


class SiglipTower(VisionTower):
    """With Gemma 3's projector. It is near enough for other ViT towers."""

    hidden_size: int = size(768)
    intermediate_size: int = size(3072)
    num_hidden_layers: int = layer_count(12)
    image_size: int = count(224, most=LARGEST_IMAGE)
    patch_size: int = count(16)

    def parameters(self, text_width: int) -> int:
        width = self.hidden_size
        patch_embedding = COLOURS * self.patch_size**2 * width + width
        position_embedding = (self.image_size // self.patch_size) ** 2 * width
        layers = self.num_hidden_layers * encoder_layer_parameters(width, self.intermediate_size)
        last_layer_norm = 2 * width
        projector = width + width * text_width  # an RMS norm and a matrix
        return patch_embedding + position_embedding + layers + last_layer_norm + projector
