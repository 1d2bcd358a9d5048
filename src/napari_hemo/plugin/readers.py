"""The reader that napari calls when a file or directory is dropped."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from napari_hemo.core.cube import Cube
from napari_hemo.core.errors import HemoError
from napari_hemo.core.paths import escape_undecodable
from napari_hemo.core.scan import Scan
from napari_hemo.core.study import Study
from napari_hemo.plugin import readout
from napari_hemo.plugin.display import create_layers, get_source, open_widget
from napari_hemo.plugin.layers import create_library_layer
from napari_hemo.results.registry import call_hook, find_result_type
from napari_hemo.runs.dispatch import open_path

Paths = str | Sequence[str]


def get_reader(path: Paths) -> Callable[[Paths], list[tuple[Any, ...]]]:
    """Accept every path, so that `read` can report why a file cannot be opened."""
    return read


def read(path: Paths) -> list[tuple[Any, ...]]:
    import napari

    viewer = napari.current_viewer()
    layers = []
    for input_path in map(Path, [path] if isinstance(path, str | Path) else path):
        subject = open_path(input_path)
        notes = _list_notes(subject)
        if isinstance(subject, Study):
            subject = _restore_review(subject, notes)
        name = input_path.name.partition(".")[0]
        if (source := get_source(subject)) is not None:
            layers += create_layers(source)
        layers += (
            [create_library_layer(subject, name)]
            if isinstance(subject, dict)
            else create_layers(subject)
        )
        if viewer is None:
            continue
        readout.watch(viewer)
        # A scan or a cube suits several jobs, so no widget is opened for it.
        if isinstance(subject, dict | Study) or hasattr(subject, "record"):
            open_widget(subject, viewer)
        if notes:
            from napari.utils.notifications import show_info

            show_info(escape_undecodable(f"{input_path.name}: {' '.join(notes)}"))
    return [tuple(layer) for layer in layers]


def _list_notes(subject: Any) -> list[str]:
    """Return the notes to display on opening `subject`. The widgets describe a scan's scale."""
    if isinstance(subject, Scan):
        return list(subject.caveats)
    return list(subject.notes) if isinstance(subject, Cube | Study) else []


def _restore_review(study: Study, notes: list[str]) -> Any:
    """Return the study as it was last reviewed, or the study itself."""
    result_type = find_result_type(study)
    if result_type is None or result_type.restore is None:
        return study
    try:
        return call_hook(result_type.restore, study) or study
    except HemoError as error:
        notes.append(str(error))
        return study
