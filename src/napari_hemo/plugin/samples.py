"""Sample data, all of it simulated."""

from typing import Any

from napari_hemo import simulate
from napari_hemo.io.envi.reader import ClassMap
from napari_hemo.io.scans import as_scan
from napari_hemo.plugin import readout
from napari_hemo.plugin.display import create_layers
from napari_hemo.plugin.layers import set_pose
from napari_hemo.simulate.cubes import CLASSES


def create_blood_sample() -> list[tuple[Any, ...]]:
    import napari

    if (viewer := napari.current_viewer()) is not None:
        readout.watch(viewer)
    scene = simulate.blood_scene()
    (truth,) = create_layers(ClassMap(scene.truth, CLASSES, name="simulated truth"))
    truth.keywords["visible"] = False
    return [tuple(layer) for layer in (*create_layers(scene.cube), truth)]


def create_spatter_sample() -> list[tuple[Any, ...]]:
    return [tuple(layer) for layer in create_layers(simulate.spatter_scene().scan)]


def create_room_sample() -> list[tuple[Any, ...]]:
    layers = []
    for sheet in simulate.spatter_room().sheets:
        (layer,) = create_layers(sheet.scan)
        set_pose(
            layer, {"surface": sheet.placement["name"], "corner_cm": sheet.placement["corner_cm"]}
        )
        layers.append(tuple(layer))
    return layers


def create_hand_sample() -> list[tuple[Any, ...]]:
    return [tuple(layer) for layer in create_layers(simulate.hand((400, 400), skin_type=2).cube)]


def create_capsule_sample() -> list[tuple[Any, ...]]:
    return [tuple(layer) for layer in create_layers(simulate.capsule_study())]


def create_stain_sample() -> list[tuple[Any, ...]]:
    scan = as_scan(simulate.stain_photograph().picture, dpi=300, name="simulated stain")
    return [tuple(layer) for layer in create_layers(scan)]


def create_wipe_sample() -> list[tuple[Any, ...]]:
    return [tuple(layer) for layer in create_layers(simulate.wipe_video("finger after 90 s", 30))]
