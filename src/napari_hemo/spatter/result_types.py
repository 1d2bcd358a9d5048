"""The registration of this package's result types. Each hook is imported on first use."""

from pathlib import Path
from typing import Any

from napari_hemo.core.scan import Scan
from napari_hemo.io.formats import SCENE_FILE, get_format_by_suffix
from napari_hemo.results.registry import ResultType, call_hook

PATTERN = ResultType(
    "Spatter analysis",
    "napari_hemo.spatter.pattern_loading:load",
    replay="napari_hemo.spatter.replay:replay_pattern",
    report="napari_hemo.report.spatter:describe_pattern",
    layers="napari_hemo.plugin.spatter.layers:create_pattern_layers",
    widget="Spatter analysis",
    replay_attachments="napari_hemo.spatter.replay:replay_weight",
    source_type=Scan,
)
REFERENCE = ResultType(
    "Spatter reference",
    "napari_hemo.spatter.likelihood_ratio:load_reference",
    replay="napari_hemo.spatter.replay:replay_reference",
    report="napari_hemo.report.spatter_reference:describe_reference",
    widget="Spatter analysis",
)


def reconstruct_file(path: Path) -> Any:
    """Return the scene of a scene file or a stain table, and None for another table."""
    from napari_hemo.io.stain_tables import is_stain_table

    if get_format_by_suffix(path) is SCENE_FILE or is_stain_table(path):
        return call_hook("napari_hemo.spatter.scene_building:reconstruct_scene", path)
    return None


SCENE = ResultType(
    "Scene reconstruction",
    "napari_hemo.spatter.scene:load_scene",
    replay="napari_hemo.spatter.scene_replay:replay_scene",
    report="napari_hemo.report.spatter_scene:describe_scene",
    layers="napari_hemo.plugin.spatter.scene_layers:create_scene_layers",
    widget="Scene reconstruction",
    analyse_file=reconstruct_file,
)
