import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
IN_A_VIEWER = """
import napari, napari_hemo as hemo
from napari_hemo.cli import main

assert hemo.check_plugin("hemo-lab-example") == ["detector: band-depth"]
scene = hemo.simulate.blood_scene((120, 160))
viewer = napari.Viewer()
hemo.show(scene.cube, viewer)
theirs = viewer.window.add_plugin_dock_widget("hemo-lab-example", "Describe a cube")[1]
assert "121 bands, 400-1000 nm" in theirs()
ours = viewer.window.add_plugin_dock_widget("napari-hemo", "Blood detection")[1]
ours.method.value = "band-depth"
ours.method_options.set_values({"centre_nm": 576})
ours.run()
ours.wait()
result = ours.result
assert result.record.options["centre_nm"] == 576
assert result.score[scene.blood].mean() > result.score[scene.truth == 2].mean() + 0.05
viewer.close()
hemo.write_cube("a.hdr", scene.cube)
assert main("blood detect a.hdr --method band-depth --centre-nm 542 --out out".split()) == 0
assert hemo.rerun("out/a").is_same

viewer = napari.Viewer()
viewer.open("a.hdr", plugin="napari-hemo")
widget = viewer.window.add_plugin_dock_widget("hemo-lab-example", "Measure brightness")[1]
widget.percentile.value = 100
brightness = widget()
assert hemo.from_layer(viewer.layers["a brightness"]) is brightness
assert (brightness.image == scene.cube.read().max(axis=2)).all()
brightness.save("bright")
viewer.layers.clear()
(layer,) = viewer.open("bright", plugin="napari-hemo")
assert (layer.data == brightness.image).all()
viewer.close()
assert hemo.load("bright").record.options == {"percentile": 100}
assert hemo.rerun("bright").is_same
hemo.write_report("bright", "report.html")
assert "A percentile of each spectrum." in open("report.html", encoding="utf-8").read()
"""


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_example_scripts_run(script, tmp_path, monkeypatch, capsys, qapp):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    assert capsys.readouterr().out.strip()


@pytest.mark.gui
@pytest.mark.network
@pytest.mark.slow
def test_the_lab_plugin_installs_and_appears_everywhere(tmp_path):
    plugin = EXAMPLES / "lab_plugin"
    assert len((plugin / "hemo_lab_example/detector.py").read_text().splitlines()) < 30
    install = [
        "pip",
        "install",
        "--python",
        sys.executable,
        "--no-deps",
        "--target",
        "site",
        plugin,
    ]
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *install], cwd=tmp_path, check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", IN_A_VIEWER], cwd=tmp_path, env=environment, check=True)
