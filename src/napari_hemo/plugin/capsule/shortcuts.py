"""Single-key shortcuts that defer to napari's own key bindings."""

from collections.abc import Callable, Mapping
from functools import partial

from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QWidget

from napari_hemo.plugin.layers import get_role
from napari_hemo.plugin.widgets.dock import Dock


class Shortcuts:
    """A key is disabled while napari binds it, as it binds P while a labels layer is painted."""

    def __init__(
        self, dock: Dock, parent: QWidget, actions: Mapping[str, Callable[[], None]]
    ) -> None:
        self._dock, self._shortcuts = dock, {}
        for key, action in actions.items():
            shortcut = self._shortcuts[key] = QShortcut(QKeySequence(key), parent)
            # A held key would give verdicts on events that were never seen.
            shortcut.setAutoRepeat(False)
            shortcut.activated.connect(dock.wrap_slot_errors(partial(self._run_action, action)))
        dock.viewer.layers.selection.events.active.connect(self._update_enabled)
        self._update_enabled()

    def _run_action(self, action: Callable[[], None]) -> None:
        if self._dock.is_exposed:
            action()

    def _update_enabled(self) -> None:
        viewer = self._dock.viewer
        providers = [viewer]
        # A result's mask layer is read-only, so the keys of its tools do nothing.
        layer = viewer.layers.selection.active
        if layer is not None and get_role(layer) not in ("edges", "stains"):
            providers.append(layer)
        bound_keys = {str(key) for item in providers for key in (*item.keymap, *item.class_keymap)}
        for key, shortcut in self._shortcuts.items():
            shortcut.setEnabled(key not in bound_keys)
