import pytest

import napari_hemo as hemo


@pytest.fixture(scope="session")
def crops(data):
    return data / "spatter/quantifyspatter"


@pytest.fixture(scope="session")
def real_pattern(crops):
    return hemo.spatter.measure(crops / "HP_34_BW.png")
