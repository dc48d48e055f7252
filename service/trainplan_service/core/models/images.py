"""The images in an example of a vision-language model."""

from typing import NamedTuple


class Images(NamedTuple):
    """The settings of images that change which operations run."""

    trains_tower: bool = False
    trains_projector: bool = False


NO_IMAGES = Images()
