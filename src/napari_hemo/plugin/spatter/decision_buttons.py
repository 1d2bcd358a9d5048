"""The buttons with which an examiner decides how the selected stains are fitted."""

from typing import Any, Protocol

from qtpy.QtWidgets import QWidget

from napari_hemo.plugin.widgets.controls import Choice, create_button, create_row, set_column_layout
from napari_hemo.plugin.widgets.dock import Dock
from napari_hemo.spatter.events import MAX_EVENT_COUNT


class DecisionPanel(Protocol):
    """A panel whose methods act on its selected stains."""

    def use_only(self) -> None: ...
    def use_all(self) -> None: ...
    def reverse(self) -> None: ...
    def assign(self, event: int | None) -> None: ...


class DecisionButtons(QWidget):
    def __init__(self, dock: Dock, panel: DecisionPanel) -> None:
        super().__init__()
        events: dict[str, Any] = {f"event {n}": n for n in range(1, MAX_EVENT_COUNT + 1)}
        self.event_choice = Choice(events | {"automatic": None})
        self.event_choice.value = 1
        actions = {
            "Use only": (
                panel.use_only,
                "Fit the selected stains alone. Ctrl+click selects several.",
            ),
            "Use all": (panel.use_all, "Return to the automatic selection of stains."),
            "Reverse": (panel.reverse, "Reverse the selected stains' directions of travel."),
            "Assign to": (
                lambda: panel.assign(self.event_choice.value),
                "Assign the selected stains to this event.",
            ),
        }
        self.buttons = {
            name: create_button(name, dock.wrap_slot_errors(action), tooltip)
            for name, (action, tooltip) in actions.items()
        }
        *selection_buttons, assign_button = self.buttons.values()
        set_column_layout(
            self, create_row(*selection_buttons), create_row(assign_button, self.event_choice)
        )
