"""magicgui spin boxes that return exactly the value that was assigned, or raise `HemoError`."""

import math
from numbers import Real
from typing import Any

from magicgui.backends._qtpy.widgets import QBaseRangedWidget
from magicgui.widgets import CheckBox, FloatSpinBox, SpinBox
from magicgui.widgets.bases import RangedWidget, ValuedContainerWidget
from qtpy.QtWidgets import QDoubleSpinBox, QSizePolicy

from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import Option, Parameter
from napari_hemo.plugin.widgets.controls import require_focus_for_wheel
from napari_hemo.plugin.widgets.qt_spin_boxes import INT32_MAX, QExactSpinBox, QIntegerSpinBox


# magicgui has no public base class for a backend with a custom Qt widget.
class _ExactSpinBoxBackend(QBaseRangedWidget):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(QExactSpinBox, **keywords)


class _IntegerSpinBoxBackend(QBaseRangedWidget):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(QIntegerSpinBox, **keywords)


class _ValidatedSpinBox(RangedWidget[Any]):
    """Validates assigned values against a `Parameter`, and commits typed text when it is read.

    Reading the value raises `HemoError` while the typed text is invalid, so that no job runs with
    a value other than the displayed one.
    """

    _parameter: Parameter

    def _configure(self, parameter: Parameter) -> None:
        self._parameter = parameter
        self.native.setKeyboardTracking(False)
        self.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.native.setMinimumWidth(70)
        require_focus_for_wheel(self.native)
        has_default = isinstance(parameter.default, Real)
        self.native.setValue(parameter.default if has_default else 1)

    def get_value(self) -> Any:
        if self.native.invalid_text is not None:
            raise HemoError(
                f"{self._parameter.label} must be {self.native.describe_range()}, "
                f'not "{self.native.invalid_text}".'
            )
        # On macOS, clicking a button does not take the focus, so Qt has not parsed the text.
        if self.native.hasFocus():
            self.native.interpretText()
        return self.native.value()

    def set_value(self, value: Any) -> None:
        self._parameter.check(value)
        if not (isinstance(value, Real) and self.min <= float(value) <= self.max):
            raise HemoError(
                f"{self._parameter.name} must be a number from {self.min:g} to {self.max:g}, "
                f"not {value!r}."
            )
        self.native.assign_value(self._parameter.kind(value))


class IntegerSpinBox(_ValidatedSpinBox, SpinBox):
    def __init__(self, parameter: Parameter) -> None:
        minimum, maximum = _get_range(parameter.option, INT32_MAX)
        RangedWidget.__init__(
            self,
            min=math.ceil(minimum),
            max=math.floor(maximum),
            step=1,
            widget_type=_IntegerSpinBoxBackend,
        )
        self._configure(parameter)


class ExactFloatSpinBox(_ValidatedSpinBox, FloatSpinBox):
    def __init__(self, parameter: Parameter) -> None:
        minimum, maximum = _get_range(parameter.option, math.inf)
        RangedWidget.__init__(
            self,
            min=minimum,
            max=maximum,
            step=_compute_step(parameter),
            widget_type=_ExactSpinBoxBackend,
        )
        self._configure(parameter)


class OptionalSpinBox(ValuedContainerWidget[Any]):
    """A spin box with an "Auto" check box. While that is checked, the value is the default."""

    def __init__(self, parameter: Parameter) -> None:
        self.spin_box = create_spin_box(parameter)
        self.auto_box = CheckBox(text="Auto", tooltip="Clear this to enter a value.")
        self._default = parameter.default if isinstance(parameter.default, str) else None
        self._manual_value = self.spin_box.value
        super().__init__(
            widgets=[self.spin_box, self.auto_box], layout="horizontal", labels=False, nullable=True
        )
        self.margins = (0, 0, 0, 0)
        self.native.layout().setStretch(0, 1)
        self.auto_box.changed.connect(self._apply_auto_state)
        self.spin_box.changed.connect(self._emit_changed)
        self.auto_box.native.clicked.connect(self._focus_spin_box)
        self.auto_box.value = True

    def get_value(self) -> Any:
        return self._default if self.auto_box.value else self.spin_box.value

    def set_value(self, value: Any) -> None:
        previous = self._default if self.auto_box.value else self.spin_box.native.value()
        is_automatic = value is None or (isinstance(value, str) and value == self._default)
        with self.changed.blocked():
            if not is_automatic:
                self.spin_box.value = value
                self._manual_value = value
            self.auto_box.value = is_automatic
        if self.value != previous:
            self._emit_changed()

    def _apply_auto_state(self, is_automatic: bool) -> None:
        native = self.spin_box.native
        with self.spin_box.changed.blocked():
            if is_automatic:
                self._manual_value = native.value()
            # Qt displays the special text in place of the minimum.
            native.setSpecialValueText("automatic" if is_automatic else "")
            self.spin_box.value = self.spin_box.min if is_automatic else self._manual_value
        self.spin_box.enabled = not is_automatic
        self._emit_changed()

    def _focus_spin_box(self) -> None:
        if self.spin_box.enabled:
            self.spin_box.native.setFocus()
            self.spin_box.native.selectAll()

    def _emit_changed(self) -> None:
        self.changed.emit(self.value)


def create_spin_box(parameter: Parameter) -> IntegerSpinBox | ExactFloatSpinBox:
    return IntegerSpinBox(parameter) if parameter.kind is int else ExactFloatSpinBox(parameter)


def create_length_box(default_mm: float) -> ExactFloatSpinBox:
    option = Option(minimum=0.1, maximum=100_000)
    spin_box = ExactFloatSpinBox(Parameter("length_mm", float, default_mm, option))
    spin_box.step = 1
    # Two of these share a row, where step buttons would clip the text.
    spin_box.native.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
    spin_box.native.setSuffix(" mm")
    return spin_box


def _get_range(option: Option, limit: float) -> tuple[float, float]:
    return (
        -limit if option.minimum is None else max(option.minimum, -limit),
        limit if option.maximum is None else min(option.maximum, limit),
    )


def _compute_step(parameter: Parameter) -> float:
    """Return a power of ten below the default, or above a fractional minimum, and at most 1."""
    default, minimum = parameter.default, parameter.option.minimum
    if isinstance(default, int | float) and 0 < abs(default) < math.inf:
        return min(1.0, 10.0 ** (math.floor(math.log10(abs(default))) - 1))
    if minimum is not None and minimum > 0:
        return min(1.0, 10.0 ** (math.floor(math.log10(minimum)) + 1))
    return 1.0
