"""Crops for evaluating image classifiers."""

from collections.abc import Sequence

import numpy


def oversample(images: Sequence[numpy.ndarray], crop_dims: tuple[int, int]) -> numpy.ndarray:
    """Ten crops of each (C, H, W) image: the four corners and the centre, then their mirror images."""
    height, width = crop_dims
    crops = []
    for image in images:
        bottom, right = image.shape[1] - height, image.shape[2] - width
        if bottom < 0 or right < 0:
            raise ValueError(f"a crop of {tuple(crop_dims)} does not fit an image of shape {image.shape}")
        origins = [(0, 0), (0, right), (bottom, 0), (bottom, right), (bottom // 2, right // 2)]
        five = [image[:, y : y + height, x : x + width] for y, x in origins]
        crops += five + [crop[:, :, ::-1] for crop in five]
    return numpy.stack(crops)
