"""Install the project as a user would, in two ways, and run the jobs away from the checkout."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]
WITHOUT_EXTRAS = """
import napari_hemo as hemo
hemo.write_cube("scene.hdr", hemo.simulate.blood_scene().cube)
assert len(hemo.capsule.scan(hemo.simulate.capsule_study(8)).events)
assert hemo.stains.segment(hemo.simulate.stain_photograph().picture).mask.any()
crop = hemo.simulate.hand_crop(48)
assert hemo.veins.train(crop.cube, crop.veins).predict(crop.cube).mask.any()
try:
    hemo.stains.train({}, models="cnn-1")
except hemo.HemoError as error:
    assert "napari-hemo[deep]" in str(error)
"""


def check(source: str, directory: Path) -> None:
    def run(*command: str) -> None:
        subprocess.run(command, check=True, cwd=directory)

    directory.mkdir()
    run(
        *UV, "pip", "install", "--python", sys.executable, "--reinstall-package=napari-hemo", source
    )
    programs = Path(sys.executable).parent
    run(sys.executable, "-c", WITHOUT_EXTRAS)
    run(str(programs / "hemo"), "blood", "detect", "scene.hdr", "--out", "out", "--report")
    run(str(programs / "npe2"), "validate", "napari-hemo")
    if (
        json.loads((directory / "out" / "scene" / "run.json").read_text())["figures"]["mask_px"]
        == 0
    ):
        sys.exit(f"Installed from {source}, the detector found no blood in the simulated scene.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        subprocess.run([*UV, "build", "--out-dir", scratch / "dist", ROOT], check=True)
        check(str(next((scratch / "dist").glob("*.whl"))), scratch / "from wheel")
        if (ROOT / ".git").exists():
            check(f"git+{ROOT.as_uri()}", scratch / "from git")


if __name__ == "__main__":
    main()
