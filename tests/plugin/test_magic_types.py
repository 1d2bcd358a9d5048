import inspect
import subprocess
import sys
from typing import Annotated

import pytest
from magicgui import magicgui

import napari_hemo as hemo
from napari_hemo.core.options import get_parameters

JOBS = [
    hemo.blood.detect,
    hemo.spatter.measure,
    hemo.spatter.reference,
    hemo.spatter.reconstruct_scene,
    hemo.veins.train,
    hemo.veins.study,
    hemo.veins.sweep,
    hemo.capsule.scan,
    hemo.capsule.train,
    hemo.capsule.evaluate,
    hemo.stains.segment,
    hemo.stains.train,
]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.__module__)
def test_every_job_builds_a_widget_that_passes_its_defaults(job, qapp):
    arguments = inspect.signature(magicgui(job)).parameters
    for name, parameter in inspect.signature(job).parameters.items():
        if parameter.default is not parameter.empty:
            assert arguments[name].default == parameter.default, name
    assert get_parameters(job).keys() <= arguments.keys()


def test_a_job_widget_chooses_a_layer_and_shows_the_result(viewer):
    scene = hemo.simulate.blood_scene((120, 160))
    widget = magicgui(hemo.blood.detect)
    viewer.window.add_dock_widget(widget)
    hemo.show(scene.cube, viewer)
    result = widget()
    assert result.cube is scene.cube
    assert (result.mask == hemo.blood.detect(scene.cube).mask).all()
    assert hemo.from_layer(viewer.layers[-1]) is result


def test_a_job_with_several_result_types_shows_its_result(viewer, stain_file):
    viewer.open(stain_file, plugin="napari-hemo")
    result = magicgui(hemo.stains.segment)()
    assert hemo.from_layer(viewer.layers[-1]) is result


def test_a_lab_function_gets_controls_and_shows_its_result(viewer):
    @magicgui
    def find(
        cube: hemo.Cube,
        threshold: Annotated[float, hemo.Option("The lowest score.", "Limit", -5, 5)] = 0.0125,
    ) -> hemo.blood.Detection:
        return hemo.blood.detect(cube, cube.data[0, 0], method="ace", threshold=threshold)

    viewer.window.add_dock_widget(find)
    cube = hemo.simulate.blood_scene((120, 160)).cube
    hemo.show(cube, viewer)
    assert len(find.cube.choices) == 1
    assert (find.threshold.label, find.threshold.tooltip) == ("Limit", "The lowest score.")
    result = find()
    assert result.threshold == 0.0125
    assert hemo.from_layer(viewer.layers[-1]) is result


@pytest.mark.parametrize("imports", ["napari_hemo, magicgui", "magicgui, napari_hemo"])
def test_types_are_registered_in_either_import_order(imports):
    code = (
        f"import {imports}\n"
        "from magicgui.type_map import get_widget_class\n"
        "assert get_widget_class(annotation=napari_hemo.Cube)[0].__name__ == 'ComboBox'"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
