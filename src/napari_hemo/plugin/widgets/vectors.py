"""A row of three spin boxes for a point or a direction."""

from typing import Any

from magicgui.widgets.bases import ValuedContainerWidget
from qtpy.QtWidgets import QDoubleSpinBox

from napari_hemo.core.options import Option, Parameter
from napari_hemo.plugin.widgets.spin_boxes import ExactFloatSpinBox


class VectorEdit(ValuedContainerWidget[Any]):
    """A control whose value is a tuple (x, y, z)."""

    def __init__(self, tooltip: str, value: tuple[float, float, float] = (0, 0, 0)) -> None:
        self.boxes = [
            ExactFloatSpinBox(Parameter(axis, float, float(number), Option()))
            for axis, number in zip("xyz", value, strict=True)
        ]
        super().__init__(widgets=self.boxes, layout="horizontal", labels=False)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(2)
        for axis, box in zip("xyz", self.boxes, strict=True):
            # Three of these share a row, where step buttons would clip the text.
            box.native.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
            box.native.setMinimumWidth(40)
            box.tooltip = f"{tooltip} ({axis})"
            box.changed.connect(lambda: self.changed.emit(self.value))

    def get_value(self) -> tuple[float, ...]:
        return tuple(box.value for box in self.boxes)

    def set_value(self, value: Any) -> None:
        with self.changed.blocked():
            for box, number in zip(self.boxes, value, strict=True):
                box.value = float(number)
        self.changed.emit(self.value)
