"""Qt spin boxes that keep and flag invalid text, where Qt would silently revert or truncate it."""

import math
from typing import TYPE_CHECKING, Any

from qtpy.QtGui import QValidator
from qtpy.QtWidgets import QDoubleSpinBox, QSpinBox, QToolTip

INT32_MAX = 2**31 - 1
# Qt's upper limit, at which `setValue` rounds no double.
_MAX_DECIMALS = 323
_INVALID_STYLE = "QAbstractSpinBox { color: #ff6b6b; border: 1px solid #ff6b6b }"

if TYPE_CHECKING:
    from qtpy.QtWidgets import QAbstractSpinBox as _MixinBase
else:
    _MixinBase = object


class _InvalidTextMixin(_MixinBase):
    """Holds typed text in `invalid_text` for as long as it is not a number within the range."""

    invalid_text: str | None = None
    is_integer = False

    def __init__(self, parent: Any = None) -> None:
        super().__init__(parent)
        self.lineEdit().textEdited.connect(self._check_text)
        self.editingFinished.connect(self._show_requirement)

    def describe_range(self) -> str:
        """Return the accepted values as a noun phrase, such as "a number from 0 to 1"."""
        noun = "an integer" if self.is_integer else "a number"
        has_minimum, has_maximum = (
            abs(limit) < INT32_MAX for limit in (self.minimum(), self.maximum())
        )
        if has_minimum and has_maximum:
            return f"{noun} from {self.minimum():g} to {self.maximum():g}"
        if has_minimum:
            return f"{noun} of at least {self.minimum():g}"
        return f"{noun} of at most {self.maximum():g}" if has_maximum else noun

    def assign_value(self, value: float) -> None:
        """Set the value, and discard any invalid text."""
        self._set_invalid_text(None)
        self.setValue(value)

    def textFromValue(self, value: float) -> str:
        return f"{value:.10g}" if self.invalid_text is None else self.invalid_text

    def valueFromText(self, text: str) -> float:
        value = self._parse_number(text)
        # Qt parses the displayed text on focus loss, which must not round the stored value.
        if not self._is_valid(text) or value == float(f"{self.value():.10g}"):
            return self.value()
        return int(value) if self.is_integer else value

    def validate(self, text: str, position: int) -> tuple[Any, str, int]:
        states = QValidator.State
        return states.Acceptable if self._is_valid(text) else states.Intermediate, text, position

    def fixup(self, text: str) -> str:
        """Return `text` unchanged: Qt would delete a decimal comma as a group separator."""
        return text

    def stepBy(self, steps: int) -> None:
        self.interpretText()
        value = float(f"{self.value() + steps * self.singleStep():.10g}")
        value = min(max(value, self.minimum()), self.maximum())
        self.assign_value(int(value) if self.is_integer else value)

    def _parse_number(self, text: str) -> float:
        text = text.removesuffix(self.suffix())
        try:
            # In an integer, a comma could be a group separator, so "1,000" must not read as 1.
            return int(text) if self.is_integer else float(text.replace(",", "."))
        except ValueError:
            return math.nan

    def _is_valid(self, text: str) -> bool:
        return self.minimum() <= self._parse_number(text) <= self.maximum()

    def _check_text(self, text: str) -> None:
        self._set_invalid_text(None if self._is_valid(text) else text.removesuffix(self.suffix()))

    def _set_invalid_text(self, text: str | None) -> None:
        if (text is None) != (self.invalid_text is None):
            self.setStyleSheet("" if text is None else _INVALID_STYLE)
        self.invalid_text = text

    def _show_requirement(self) -> None:
        if self.invalid_text is not None:
            position = self.mapToGlobal(self.rect().bottomLeft())
            QToolTip.showText(position, f"Enter {self.describe_range()}.", self)


class QIntegerSpinBox(_InvalidTextMixin, QSpinBox):
    is_integer = True


class QExactSpinBox(_InvalidTextMixin, QDoubleSpinBox):
    """Stores a full double, displays 10 significant digits, and parses scientific notation."""

    def __init__(self, parent: Any = None) -> None:
        super().__init__(parent)
        self.setDecimals(_MAX_DECIMALS)
