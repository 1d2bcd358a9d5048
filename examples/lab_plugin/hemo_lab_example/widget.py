from magicgui import magic_factory
from napari.layers import Image

import napari_hemo as hemo


@magic_factory(call_button="Describe", result_widget=True)
def describe_cube(layer: Image) -> str:
    cube = hemo.from_layer(layer)
    return f"{cube.name}: {cube.summary}"
