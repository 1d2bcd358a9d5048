"""The commands that are independent of any job: demo, view, info and rerun."""

import os
import sys
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path
from typing import Any

from napari_hemo.core.cube import Cube
from napari_hemo.core.errors import HemoError
from napari_hemo.core.paths import escape_undecodable
from napari_hemo.core.scan import Scan
from napari_hemo.io.envi.reader import ClassMap
from napari_hemo.runs.dispatch import open_path


def add_demo_arguments(parser: ArgumentParser) -> None:
    help_text = "Save the result here instead of opening napari."
    parser.add_argument("--out", type=Path, metavar="DIR", help=help_text)
    parser.set_defaults(run=_run_demo)


def add_view_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE")
    parser.set_defaults(run=_run_view)


def add_info_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE")
    parser.set_defaults(run=_run_info)


def add_rerun_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", type=Path, metavar="RUN.json", help="A saved result's run.json, or its directory."
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="Save the new result in this directory."
    )
    parser.set_defaults(run=_run_rerun)


def _run_rerun(arguments: Namespace) -> int:
    from napari_hemo.cli.console import show_progress_bar
    from napari_hemo.runs import rerun

    with show_progress_bar() as progress:
        repeated = rerun.rerun(arguments.path, progress=progress)
    print(repeated.summary)
    if arguments.out:
        print(f"  Saved in {repeated.result.save(arguments.out)}")
    return int(not repeated.is_same)


def _run_demo(arguments: Namespace) -> int:
    from napari_hemo import blood, simulate

    scene = simulate.blood_scene()
    result = blood.detect(scene.cube)
    if arguments.out is None and _has_display():
        return _open_napari([result])
    names = (Path("hemo-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
    output_directory = arguments.out or next(name for name in names if not name.exists())
    reason = "" if arguments.out else "There is no display, so napari was not opened. "
    print(
        f"Simulated scene. {result.summary}\n{reason}The result is in "
        f"{result.save(output_directory)}"
    )
    return 0


def _run_view(arguments: Namespace) -> int:
    subjects = [open_path(path) for path in arguments.paths]
    if not _has_display():
        raise HemoError("There is no display to open napari on; try hemo info, or use a desktop.")
    return _open_napari(subjects)


def _run_info(arguments: Namespace) -> int:
    status = 0
    for path in arguments.paths:
        try:
            print(f"{path}: " + "\n  ".join(_describe(open_path(path))))
        except HemoError as error:
            print(escape_undecodable(str(error)), file=sys.stderr)
            status = 1
    return status


def _describe(subject: Any) -> list[str]:
    if isinstance(subject, Cube):
        calibration = (
            [f"Calibrated: {subject.correction.description}."] if subject.correction else []
        )
        return [subject.summary, *calibration, *subject.notes]
    if isinstance(subject, ClassMap):
        lines, samples = subject.labels.shape
        return [f"classes on {lines} lines x {samples} samples", *subject.names]
    if isinstance(subject, dict):
        return [
            f"{len(subject)} spectra",
            *(f"{name}: {spectrum.summary}" for name, spectrum in subject.items()),
        ]
    if isinstance(subject, Scan):
        scale = [f"The scale is from {subject.scale_source}."] if subject.scale_source else []
        return [subject.summary, *scale, *subject.caveats, *subject.notes]
    return [subject.summary, *subject.notes]


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _open_napari(subjects: list[Any]) -> int:
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise HemoError(
            'napari needs Qt; install it with: pip install "napari[pyside6]"'
        ) from error
    import napari

    from napari_hemo.plugin.display import open_widget, show

    viewer = napari.Viewer()
    open_widget(subjects[0], viewer)
    for subject in subjects:
        show(subject, viewer)
    napari.run()
    return 0
