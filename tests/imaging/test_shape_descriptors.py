import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage import measure

from napari_hemo.imaging.run_length import Runs
from napari_hemo.imaging.shape_descriptors import describe_shapes


@pytest.mark.parametrize("blur_px", [0.7, 3])
def test_descriptors_match_scikit_image_and_qhull(blur_px):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(120, 120)), blur_px)
    mask = ndimage.binary_fill_holes(field > field.std())
    runs = Runs.from_mask(mask)
    region_ids = runs.label_regions()
    shapes = describe_shapes(runs, region_ids, np.bincount(region_ids, runs.lengths))
    regions = measure.regionprops(measure.label(mask))
    assert len(regions) == len(shapes.solidities) > 10
    for index, region in enumerate(regions):
        outline = np.vstack(measure.find_contours(np.pad(region.image, 1), 0.5))
        circularity = min(1, 4 * np.pi * region.area / region.perimeter_crofton**2)
        assert shapes.circularities[index] == pytest.approx(circularity)
        assert shapes.feret_diameters[index] == pytest.approx(pdist(outline).max())
        solidity = min(1, (region.area - 0.5) / ConvexHull(outline).volume)
        assert shapes.solidities[index] == pytest.approx(solidity)
