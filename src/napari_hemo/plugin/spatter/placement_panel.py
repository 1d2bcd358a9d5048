"""The controls that place each open image on a surface of the room."""

from dataclasses import dataclass
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import get_parameters
from napari_hemo.core.scan import MM_PER_INCH, Scan
from napari_hemo.plugin import display
from napari_hemo.plugin.layers import get_pose, get_subject, set_pose
from napari_hemo.plugin.transforms import set_pixel_size
from napari_hemo.plugin.widgets.controls import (
    Choice,
    align_labels,
    create_form,
    create_label,
    set_column_layout,
    set_label_text,
)
from napari_hemo.plugin.widgets.dock import Dock
from napari_hemo.plugin.widgets.option_controls import create_control
from napari_hemo.plugin.widgets.sources import ScanChoice
from napari_hemo.plugin.widgets.vectors import VectorEdit
from napari_hemo.spatter import Pattern, SurfacePlacement, measure
from napari_hemo.spatter.placement import ROTATION
from napari_hemo.spatter.surfaces import PRESETS

OTHER_PLANE = "another plane"


@dataclass(frozen=True)
class Pose:
    """Where an image lies. `surface` is a preset, `OTHER_PLANE`, or None for no surface."""

    surface: str | None = None
    corner_cm: tuple[float, ...] = (0, 0, 0)
    rotation_degrees: float = 0
    right: tuple[float, ...] = (1, 0, 0)
    up: tuple[float, ...] = (0, 0, 1)
    dpi: float | None = None

    def create_placement(self, pattern: Pattern | Scan) -> SurfacePlacement:
        if self.surface in (None, OTHER_PLANE):
            return SurfacePlacement(pattern, self.corner_cm, self.right, self.up)
        # With no rotation, a plumb line that was marked on the pattern applies.
        rotation = self.rotation_degrees or None
        return SurfacePlacement.from_preset(
            pattern, str(self.surface), self.corner_cm, rotation_degrees=rotation
        )


class PlacementPanel(QWidget):
    """Edits the `Pose` of the selected image, which is stored on its layer."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._viewer, self._is_loading = dock.viewer, False
        self.sources = ScanChoice(dock.viewer)
        surfaces = {name: name for name in (*PRESETS, OTHER_PLANE)}
        self.controls: dict[str, Any] = {
            "surface": Choice({"not in the scene": None, **surfaces}),
            "corner_cm": VectorEdit("The position of the image's lower-left corner, in cm"),
            "dpi": create_control(get_parameters(measure)["dpi"]),
            "rotation_degrees": create_control(ROTATION),
            "right": VectorEdit("The direction of the image's right"),
            "up": VectorEdit("The direction of the image's up"),
        }
        controls = self.controls
        controls["surface"].tooltip = "x points east, y north and z up."
        self._preset_form = create_form({ROTATION.label: controls["rotation_degrees"]})
        self._axes_form = create_form({"Right": controls["right"], "Up": controls["up"]})
        self._placed_label = create_label()
        image_form = create_form({"Image": self.sources, "Surface": controls["surface"]})
        self._pose_form = create_form(
            {"Corner (cm)": controls["corner_cm"], "Scale (dpi)": controls["dpi"]}
        )
        forms = image_form, self._pose_form, self._preset_form, self._axes_form
        align_labels(*forms)
        set_column_layout(self, *forms, self._placed_label)
        for control in controls.values():
            control.changed.connect(dock.wrap_slot_errors(self._store_pose))
        self.sources.changed.connect(dock.wrap_slot_errors(self._load_pose))
        dock.viewer.layers.events.removed.connect(self._update_view, position="last")
        self._load_pose()

    @property
    def has_poses(self) -> bool:
        return bool(self._list_poses())

    def list_placements(self) -> list[SurfacePlacement]:
        """Return a placement of each placed image, with its edited pattern if one is shown."""
        placements = []
        for layer, pose in self._list_poses():
            scan = self.sources.get_source(layer)
            if pose.dpi is not None:
                scan = scan.with_scale(pose.dpi)
            patterns = (get_subject(other) for other in reversed(self._viewer.layers))
            matches = (
                pattern
                for pattern in patterns
                if isinstance(pattern, Pattern) and display.is_same_source(pattern.scan, scan)
            )
            source = next(matches, scan)
            if isinstance(source, Pattern) and pose.dpi not in (None, source.dpi):
                raise HemoError(
                    f"{layer.name} was measured at another scale; set it in Spatter analysis."
                )
            if source.dpi is None:
                raise HemoError(
                    f"{layer.name} has no scale; give its dpi, or mark a ruler in Spatter analysis."
                )
            placements.append(pose.create_placement(source))
        if not placements:
            raise HemoError("No image is placed yet; select one, and choose its surface.")
        return placements

    def apply_scales(self) -> None:
        """Give each layer the scale that was typed for it, so that all layers have units."""
        for layer, pose in self._list_poses():
            if pose.dpi is not None:
                set_pixel_size(layer, MM_PER_INCH / pose.dpi)

    def _list_poses(self) -> list[tuple[Any, Pose]]:
        # Selecting an image reorders the layers, which must not reorder the scene's surfaces.
        layers = sorted(self._viewer.layers, key=lambda layer: layer.name)
        poses = ((layer, Pose(**get_pose(layer))) for layer in layers)
        return [(layer, pose) for layer, pose in poses if pose.surface is not None]

    def _load_pose(self) -> None:
        layer = self.sources.value
        self._is_loading = True
        try:
            for name, value in vars(Pose(**({} if layer is None else get_pose(layer)))).items():
                self.controls[name].value = value
        finally:
            self._is_loading = False
        self._update_view()

    def _store_pose(self) -> None:
        if self.sources.value is not None and not self._is_loading:
            set_pose(self.sources.value, {name: item.value for name, item in self.controls.items()})
            self._update_view()

    def _update_view(self) -> None:
        surface, poses = self.controls["surface"].value, self._list_poses()
        self._pose_form.setVisible(surface is not None)
        self._preset_form.setVisible(surface in PRESETS)
        self._axes_form.setVisible(surface == OTHER_PLANE)
        names = ", ".join(
            layer.name if pose.surface == OTHER_PLANE else str(pose.surface)
            for layer, pose in poses
        )
        hint = "Drop an image of each surface on napari, and say where it lies."
        text = f"Placed {len(poses)} of {len(self.sources.choices)} images: {names}."
        set_label_text(self._placed_label, text if poses else hint)
