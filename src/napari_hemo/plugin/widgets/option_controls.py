"""magicgui controls that are generated from the parameters of a job function."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, Container, LineEdit, PushButton
from magicgui.widgets.bases import BaseValueWidget, ValuedContainerWidget
from qtpy.QtWidgets import QFileDialog, QLabel

from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import Parameter, check_flag
from napari_hemo.plugin.widgets.controls import Choice
from napari_hemo.plugin.widgets.spin_boxes import OptionalSpinBox, create_spin_box

# Qt's default of 32,767 characters would truncate a long list of wavelengths.
_MAX_TEXT_LENGTH = 2**24
# magicgui equalises label widths without the padding that napari's style sheet adds.
_LABEL_PADDING_PX = 18


class FlagCheckBox(CheckBox):
    """A check box that rejects values that are not boolean."""

    def set_value(self, value: Any) -> None:
        check_flag(self.name, value)
        super().set_value(bool(value))


class OptionLineEdit(LineEdit):
    """A text field whose value is the parameter's default while it is empty."""

    def __init__(self, parameter: Parameter) -> None:
        self._default = parameter.default if isinstance(parameter.default, str) else None
        super().__init__()
        self.native.setMaxLength(_MAX_TEXT_LENGTH)
        self.native.setPlaceholderText("automatic" if self._default is None else self._default)

    def get_value(self) -> Any:
        return self.native.text().strip() or self._default

    def set_value(self, value: Any) -> None:
        """Accept text, a path, None, or a sequence, which is joined with commas."""
        items = [] if value is None else np.ravel(value).tolist()
        self.native.setText(", ".join(map(str, items)))


class TextOrFileEdit(ValuedContainerWidget[Any]):
    """A file picker that also accepts literal text, which `FileEdit` would resolve as a path."""

    def __init__(self, parameter: Parameter) -> None:
        self.line_edit, self.browse_button = OptionLineEdit(parameter), PushButton(text="File…")
        super().__init__(
            widgets=[self.line_edit, self.browse_button],
            layout="horizontal",
            labels=False,
            nullable=True,
        )
        self.margins = (0, 0, 0, 0)
        self.line_edit.changed.connect(lambda: self.changed.emit(self.value))
        self.browse_button.changed.connect(self._select_file)

    def get_value(self) -> Any:
        return self.line_edit.value

    def set_value(self, value: Any) -> None:
        self.line_edit.value = value

    def _select_file(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self.native, self.label)
        if path:
            self.value = path


def create_control(parameter: Parameter) -> BaseValueWidget[Any]:
    """Return the magicgui widget for `parameter`, with its name, label, tooltip and default."""
    control: BaseValueWidget[Any]
    if parameter.kind is bool:
        control = FlagCheckBox(value=parameter.default in (True, 1), text=parameter.label)
    elif parameter.choices:
        automatic = {"automatic": None} if parameter.default is None else {}
        control = Choice(automatic | {str(choice): choice for choice in parameter.choices})
        if parameter.default in parameter.choices:
            control.value = parameter.default
    elif parameter.kind is str:
        control = (TextOrFileEdit if parameter.accepts_path else OptionLineEdit)(parameter)
    elif isinstance(parameter.default, Real):
        control = create_spin_box(parameter)
    else:
        control = OptionalSpinBox(parameter)
    control.name, control.label = parameter.name, parameter.label
    control.tooltip = parameter.option.help
    return control


class OptionForm(Container[Any]):
    """A container with one labelled control per parameter."""

    def __init__(self, parameters: Iterable[Parameter] = ()) -> None:
        self._defaults: dict[str, Any] = {}
        super().__init__()
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self.set_parameters(parameters)

    def set_parameters(self, parameters: Iterable[Parameter]) -> None:
        """Replace all controls with those of `parameters`."""
        self.clear()
        self._defaults = {}
        for parameter in parameters:
            self._defaults[parameter.name] = parameter.default
            self.append(create_control(parameter))
        for label in self.native.findChildren(QLabel):
            label.setMinimumWidth(label.minimumWidth() + _LABEL_PADDING_PX)

    @property
    def controls(self) -> dict[str, Any]:
        return {control.name: control for control in self}

    @property
    def values(self) -> dict[str, Any]:
        return self.asdict()

    value = values

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Assign `values` by parameter name. None restores a parameter's default."""
        controls = self.controls
        for name, value in values.items():
            if name not in controls:
                valid_names = ", ".join(controls) or "none"
                raise HemoError(f"There is no option {name}; the options are: {valid_names}.")
            controls[name].value = self._defaults[name] if value is None else value
