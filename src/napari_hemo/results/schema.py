"""Explicit schemas, which keep saved files independent of attribute names."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Saved = TypeVar("Saved")
View = TypeVar("View", bound="DataclassInstance")

TYPE_KEY = "$type"


@dataclass(frozen=True)
class _Schema:
    type_tag: str
    saved_class: type
    attributes_by_key: Mapping[str, str]


_SCHEMAS_BY_TAG: dict[str, _Schema] = {}
_SCHEMAS_BY_CLASS: dict[type, _Schema] = {}


def saved_as(type_tag: str, **attributes_by_key: str) -> Callable[[type[Saved]], type[Saved]]:
    """Declare how a class is saved: its type tag, and the attribute behind each saved key.

    The tag, the keys and their order are part of the file format. Attributes may be renamed.
    """

    def register(saved_class: type[Saved]) -> type[Saved]:
        schema = _Schema(type_tag, saved_class, attributes_by_key)
        _SCHEMAS_BY_TAG[type_tag] = _SCHEMAS_BY_CLASS[saved_class] = schema
        return saved_class

    return register


def encode_state(value: Any, *, with_tags: bool = True) -> Any:
    """Return `value` with each object that has a schema replaced by a mapping of its keys."""
    if schema := _SCHEMAS_BY_CLASS.get(type(value)):
        state = {key: getattr(value, name) for key, name in schema.attributes_by_key.items()}
        value = ({TYPE_KEY: schema.type_tag} if with_tags else {}) | state
    if isinstance(value, dict):
        return {key: encode_state(item, with_tags=with_tags) for key, item in value.items()}
    if isinstance(value, list):
        return [encode_state(item, with_tags=with_tags) for item in value]
    return value


def decode_state(state: Any) -> Any:
    """Invert `encode_state`. A key that is absent takes its attribute's default."""
    if isinstance(state, list):
        return [decode_state(item) for item in state]
    if not isinstance(state, dict):
        return state
    values = {key: decode_state(item) for key, item in state.items() if key != TYPE_KEY}
    if TYPE_KEY not in state:
        return values
    schema = _SCHEMAS_BY_TAG[state[TYPE_KEY]]
    return schema.saved_class(
        **{schema.attributes_by_key[key]: item for key, item in values.items()}
    )


def add_type_tag(state: Mapping[str, Any], type_tag: str) -> dict[str, Any]:
    """Tag a mapping of model format 1 or 2, which had no tags."""
    return {TYPE_KEY: type_tag, **state}


def remove_type_tags(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: remove_type_tags(item) for key, item in state.items() if key != TYPE_KEY}
    return [remove_type_tags(item) for item in state] if isinstance(state, list) else state


def read_section(view_class: type[View], values: Mapping[str, Any]) -> View:
    """Return a typed view of one section of a record. Its field names are the saved keys."""
    return view_class(
        **{
            entry.name: values[entry.name]
            for entry in fields(view_class)
            if entry.name in values or entry.default is MISSING
        }
    )


class Section(Generic[View]):
    """A result's typed view of its record's `options`, `inputs`, `recipe` or `figures`."""

    def __init__(self, view_class: type[View], section: str | None = None) -> None:
        self._view_class, self._section = view_class, section

    def __set_name__(self, result_class: type, name: str) -> None:
        self._section = self._section or name

    @overload
    def __get__(self, result: None, result_class: type) -> "Section[View]": ...
    @overload
    def __get__(self, result: object, result_class: type) -> View: ...
    def __get__(self, result: Any, result_class: type) -> Any:
        if result is None:
            return self
        return read_section(self._view_class, getattr(result.record, self._section or ""))
