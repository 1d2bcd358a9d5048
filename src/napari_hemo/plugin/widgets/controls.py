"""Layout helpers for Qt and magicgui widgets, and a combo box of Python objects."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from magicgui.widgets import ComboBox, Widget
from qtpy.QtCore import QEvent, QObject, QSignalBlocker, Qt, QTimer, Signal
from qtpy.QtWidgets import (
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_hemo.core.errors import HemoError
from napari_hemo.core.paths import escape_undecodable


def create_button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    button = QPushButton(text)
    button.setToolTip(tip)
    button.clicked.connect(lambda *_: action())
    return button


def get_native(widget: QWidget | Widget) -> QWidget:
    return widget.native if isinstance(widget, Widget) else widget


class _WheelFilter(QObject):
    def eventFilter(self, watched: QWidget, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel and not watched.hasFocus():
            event.ignore()
            return True
        return False


def require_focus_for_wheel(widget: QWidget) -> None:
    """Pass wheel events to the scroll area unless `widget` has focus, so its value is stable."""
    widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    widget.installEventFilter(_WheelFilter(widget))


def expand_vertically(widget: QWidget, minimum_height: int) -> None:
    """Give `widget` the free height of its layout, and at least `minimum_height` pixels.

    Its `sizeHint` must return its minimum size, because a scroll area reserves the hinted height.
    """
    policy = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
    policy.setVerticalStretch(1)
    widget.setSizePolicy(policy)
    widget.setMinimumHeight(minimum_height)


def create_label(text: str = "") -> QLabel:
    """Return a word-wrapped label. It is plain text, because it can contain file names."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setWordWrap(True)
    # A long path has no spaces to wrap at, and must not widen the dock.
    label.setMinimumWidth(1)
    set_label_text(label, text)
    return label


def set_label_text(label: QLabel, *texts: str) -> None:
    """Set the text of `label`, and hide the label if the text is empty."""
    label.setText(escape_undecodable(" ".join(texts)))
    label.setVisible(bool(label.text()))


def create_row(*parts: QWidget | Widget) -> QWidget:
    container = QWidget()
    layout = QHBoxLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        layout.addWidget(get_native(part), stretch=0 if isinstance(part, QPushButton) else 1)
    return container


def create_form(rows: Mapping[str, QWidget | Widget]) -> QWidget:
    container = QWidget()
    layout = QFormLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for label, part in rows.items():
        layout.addRow(label, get_native(part))
    return container


def align_labels(*forms: QWidget | Widget) -> None:
    """Give the row labels of `forms` one width, so that their controls line up."""
    labels = [label for form in forms for label in get_native(form).findChildren(QLabel)]
    width = max(max(label.minimumWidth(), label.sizeHint().width()) for label in labels)
    for label in labels:
        label.setMinimumWidth(width)


class CollapsibleSection(QWidget):
    """A heading that shows or hides its parts, which may change size while they are shown."""

    opened = Signal()

    def __init__(self, title: str, *parts: QWidget | Widget) -> None:
        super().__init__()
        self._title, self._body = title, create_column(*parts)
        self._heading = create_button(title, lambda: self.set_open(self._body.isHidden()))
        self._heading.setStyleSheet("text-align: left")
        set_column_layout(self, self._heading, self._body)
        self.set_open(False)

    def set_open(self, is_open: bool) -> None:
        self._body.setVisible(is_open)
        if is_open:
            self.opened.emit()
        self._heading.setText(f"{'▾' if is_open else '▸'} {self._title}")


def set_column_layout(parent: QWidget, *parts: QWidget | Widget) -> None:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(get_native(part))


def create_column(*parts: QWidget | Widget) -> QWidget:
    container = QWidget()
    set_column_layout(container, *parts)
    return container


def create_debounce_timer(
    parent: QWidget | Widget, milliseconds: int, action: Callable[[], object]
) -> QTimer:
    """Return a timer that calls `action` once, `milliseconds` after it was last started."""
    timer = QTimer(get_native(parent))
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(action)
    return timer


class Choice(ComboBox):
    """A magicgui combo box of Python objects that keeps its selection when the items change.

    The objects are stored outside Qt, which would copy containers and merge equal labels.
    """

    def __init__(self, items: Mapping[str, Any] | None = None) -> None:
        self._values: list[Any] = []
        super().__init__()
        self.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.native.setMinimumWidth(70)
        self.native.currentIndexChanged.connect(self._emit_changed)
        require_focus_for_wheel(self.native)
        if items:
            self.set_items(items.items())

    @property
    def value(self) -> Any:
        return self.get_value()

    @value.setter
    def value(self, value: Any) -> None:
        self.set_value(value)

    @property
    def choices(self) -> tuple[Any, ...]:
        return tuple(self._values)

    @choices.setter
    def choices(self, choices: Any) -> None:
        self.set_items(item if isinstance(item, tuple) else (str(item), item) for item in choices)

    def get_value(self) -> Any:
        return self._values[self.native.currentIndex()] if self._values else None

    def set_value(self, value: Any) -> None:
        if (index := self._find_index(value)) is None:
            raise HemoError(f"{value!r} is not one of the choices.")
        self.native.setCurrentIndex(index)

    def get_choice(self, choice_name: str) -> Any:
        index = self.native.findText(choice_name)
        return None if index < 0 else self._values[index]

    def reset_choices(self, *_: Any) -> None:
        """Keep the items. napari calls this whenever its layer list changes."""

    def set_items(self, items: Iterable[tuple[str, Any]]) -> None:
        """Replace the (label, value) items, and emit `changed` if the selected value differs."""
        previous, items = self.value, list(items)
        with QSignalBlocker(self.native):
            self.native.clear()
            self._values = [value for _, value in items]
            self.native.addItems([text for text, _ in items])
            self.native.setCurrentIndex(self._find_index(previous) or 0)
        if self.value is not previous:
            self._emit_changed()

    def _emit_changed(self, *_: Any) -> None:
        self.changed.emit(self.value)

    def _find_index(self, target: Any) -> int | None:
        matches = (
            index for index, value in enumerate(self._values) if value is target or value == target
        )
        return next(matches, None)
