import pytest

import napari_hemo as hemo


@pytest.fixture(scope="session")
def crops():
    return [hemo.simulate.hand_crop(48, skin_type=seed % 6 + 1, seed=seed) for seed in range(156)]
