"""Mask outlines drawn over an image, resized for a report page."""

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.regions import dilate_square

DETECTED_COLOUR, UNCERTAIN_COLOUR = (0, 229, 255), (255, 213, 0)
_PAGE_PX = 1100


def resize_for_page(image: Array) -> Array:
    """Resize `image` to the page size as RGB, so that outlines can be drawn thin."""
    from napari_hemo.imaging.filters import resize

    scale = _PAGE_PX / max(image.shape[:2])
    shape = tuple(max(1, round(length * scale)) for length in image.shape[:2])
    resized = np.atleast_3d(resize(np.ascontiguousarray(image), shape))
    return resized.repeat(3 // resized.shape[2], axis=2)


def draw_mask_outlines(image: Array | None, *masks: Array) -> Array | None:
    """Draw the outlines of the detection mask and then of the uncertain mask on `image`."""
    from napari_hemo.imaging.filters import resize

    if image is None:
        return None
    page = resize_for_page(image)
    for mask, colour in zip(masks, (DETECTED_COLOUR, UNCERTAIN_COLOUR), strict=False):
        # A threshold of 0 preserves small regions when downsampling.
        threshold = 127 if len(mask) < len(page) else 0
        resized = resize(mask * np.uint8(255), page.shape) > threshold
        page[dilate_square(resized, 2) & ~resized] = colour
    return page
