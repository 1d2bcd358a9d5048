"""Set up everything, starting from Python alone, and then run the demo or the checks.

python scripts/dev.py demo
python scripts/dev.py check [tox arguments]
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".venv-tools"
QT_PACKAGES = [
    "libdbus-1-3",
    "libegl1",
    "libfontconfig1",
    "libgl1",
    "libglib2.0-0",
    "libxcb-cursor0",
    "libxcb-icccm4",
    "libxcb-keysyms1",
    "libxcb-shape0",
    "libxkbcommon-x11-0",
]
SCREEN_PACKAGES = ["chromium", "fonts-dejavu-core", "xauth", "xvfb"]


def is_installed(package: str) -> bool:
    # Newer releases rename some libraries, as in libglib2.0-0t64.
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ", package, f"{package}t64"]
    return "installed" in subprocess.run(query, capture_output=True, text=True).stdout.split()


def ensure_system_packages(packages: list[str]) -> None:
    if shutil.which("dpkg-query") is None:
        print(f"If no window opens, install your system's match for: {' '.join(packages)}")
        return
    if not (missing := [package for package in packages if not is_installed(package)]):
        return
    install = ["apt-get", "install", "-y", "--no-install-recommends", *missing]
    if os.geteuid() != 0:
        sys.exit(
            f"Some system packages are missing. Install them with:\n  sudo {' '.join(install)}"
        )
    subprocess.run(["apt-get", "update"], check=True)
    subprocess.run(install, check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})


def run_tox(*arguments: str) -> int:
    programs = TOOLS / ("Scripts" if os.name == "nt" else "bin")
    if shutil.which("tox", path=programs) is None:
        venv.create(TOOLS, with_pip=True, clear=True)
        subprocess.run([programs / "python", "-m", "pip", "install", "-q", "tox-uv"], check=True)
    # uv does not read pip's settings, which may name a folder with PyTorch's small CPU build.
    links = (
        {"UV_FIND_LINKS": os.environ["PIP_FIND_LINKS"]} if "PIP_FIND_LINKS" in os.environ else {}
    )
    command = [programs / "python", "-m", "tox", "run", *arguments]
    return subprocess.run(command, cwd=ROOT, env=links | dict(os.environ)).returncode


def main(command: str = "", *rest: str) -> int:
    if command not in ("demo", "check"):
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before anything is installed)
        sys.exit("napari-hemo needs Python 3.11 or newer.")
    if sys.platform == "linux":
        has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if has_display:
            ensure_system_packages(QT_PACKAGES)
        elif command == "check":
            ensure_system_packages(QT_PACKAGES + SCREEN_PACKAGES)
    return run_tox("-q", "-e", "demo", "--", *rest) if command == "demo" else run_tox(*rest)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
