"""Registers this package's types with magicgui as soon as magicgui is imported.

Importing magicgui here instead would slow every command.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_TRIGGER_MODULE = "magicgui"
_REGISTRATION_MODULE = "napari_hemo.plugin.magic_types"


class _PostImportFinder:
    """A `sys.meta_path` entry that extends the loader of the trigger module."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != _TRIGGER_MODULE or self._is_searching:
            return None
        from importlib.util import find_spec

        self._is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None and spec.loader is not None:
            execute_module = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute_module(module)
                import_module(_REGISTRATION_MODULE)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def register_with_magicgui() -> None:
    if _TRIGGER_MODULE in sys.modules:
        import_module(_REGISTRATION_MODULE)
    else:
        sys.meta_path.insert(0, _PostImportFinder())
