"""The writer that exports a scene's geometry through napari's File > Save."""

from pathlib import Path
from typing import Any

from napari_hemo.core.errors import HemoError
from napari_hemo.plugin.layers import get_tag


def write_scene(path: str, layer_data: list[tuple[Any, dict[str, Any], str]]) -> list[str]:
    """Export the whole scene to which the layers belong."""
    tags = (get_tag(keywords.get("metadata", {})) for _, keywords, _ in layer_data)
    scenes = {tag.subject for tag in tags if tag and tag.role == "room"}
    if len(scenes) != 1:
        raise HemoError(f"Select the layers of one reconstructed scene; these have {len(scenes)}.")
    # napari's dialog has already asked before it names a file that exists.
    return [str(scenes.pop().export_geometry(Path(path), overwrite=True))]
