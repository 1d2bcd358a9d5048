import subprocess
import sys

import napari_hemo as hemo

HEAVY = {"sklearn", "matplotlib", "numba", "qtpy", "PySide6", "napari", "pandas", "scipy"}


def list_loaded_modules(code, *arguments):
    code = f"import sys; {code}; print(*{{name.partition('.')[0] for name in sys.modules}})"
    output = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)
    loaded = set(output.splitlines()[-1].split())
    assert "numpy" in loaded
    return loaded


def test_the_package_and_its_readers_load_nothing_heavy():
    code = "import napari_hemo as h, napari_hemo.plugin.readers; h.open_cube, h.blood.detect"
    assert not HEAVY & list_loaded_modules(code)


def test_finding_blood_and_outlining_load_nothing_heavy(scene, stain_file, tmp_path):
    header = hemo.write_cube(tmp_path / "scene.hdr", scene.cube)[0]
    code = "from napari_hemo.cli import main; assert not main(sys.argv[1:])"
    for words in (("blood", "detect", header), ("stains", "segment", stain_file)):
        assert not HEAVY & list_loaded_modules(code, *words, "--out", tmp_path / words[0])


def test_every_public_name_resolves():
    assert all(getattr(hemo, name) for name in dir(hemo))
