"""Registries of methods by name. Built-in and third-party methods both use entry points."""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from napari_hemo.core.errors import HemoError, wrap_plugin_error
from napari_hemo.core.options import get_parameters

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Method = TypeVar("Method")


@cache
def list_entry_points() -> list["EntryPoint"]:
    from importlib.metadata import distributions

    return [
        entry_point
        for package in distributions()
        for entry_point in package.entry_points
        if entry_point.group.startswith("napari_hemo.")
    ]


class Registry(Generic[Method]):
    """The methods of one kind, from the entry-point group `napari_hemo.<kind>s`.

    Each is an instance of `interface` if there is one, and otherwise any function or class.
    `reserved` names the options that the job has itself.
    """

    def __init__(
        self, kind: str, interface: type[Method] | None = None, reserved: Iterable[str] = ()
    ) -> None:
        self.kind, self._reserved = kind, frozenset(reserved)
        self._interface = interface

    @cached_property
    def _entries(self) -> dict[str, "EntryPoint"]:
        entries: dict[str, EntryPoint] = {}
        matches = [
            entry_point
            for entry_point in list_entry_points()
            if entry_point.group == f"napari_hemo.{self.kind}s"
        ]
        # Built-in entries come first, so that another package cannot override their names.
        for entry in sorted(
            matches, key=lambda entry_point: not entry_point.module.startswith("napari_hemo.")
        ):
            entries.setdefault(entry.name, entry)
        return entries

    def names(self) -> list[str]:
        return list(self._entries)

    def load(self, name: str) -> Method:
        if name not in self._entries:
            raise HemoError(f'There is no {self.kind} "{name}"; use {", ".join(self.names())}.')
        entry = self._entries[name]
        try:
            method = entry.load()
        except (Exception, SystemExit) as error:
            raise HemoError(
                f'The {self.kind} "{name}" ({entry.value}) failed to load: {error}.'
            ) from error
        if self._interface is None and not callable(method):
            raise HemoError(f'"{name}" ({entry.value}) is not a function or a class.')
        if self._interface is not None and not isinstance(method, self._interface):
            raise HemoError(
                f'"{name}" ({entry.value}) is not a {self.kind} ({self._interface.__name__}).'
            )
        if not callable(function := getattr(method, "function", method)):
            return method
        with wrap_plugin_error(f'Reading the options of the {self.kind} "{name}"'):
            options = get_parameters(function)
        if conflicts := self._reserved & options.keys():
            raise HemoError(
                f'The {self.kind} "{name}" cannot have an option {min(conflicts)}; rename it.'
            )
        return method

    def load_all(self) -> dict[str, Method]:
        """Return every method that loads. `load` raises the error of one that does not."""
        methods = {}
        for name in self._entries:
            try:
                methods[name] = self.load(name)
            except HemoError:
                continue
        return methods
