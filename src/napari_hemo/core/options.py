"""Options, which are declared in a function's signature and read by widgets and commands."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from os import PathLike
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from napari_hemo.core.errors import HemoError

_TYPE_DESCRIPTIONS = {bool: "True or False", int: "an integer", float: "a number", str: "text"}


@dataclass(frozen=True)
class Option:
    """Metadata of a keyword parameter: `n: Annotated[int, Option("Help", minimum=1)] = 5`."""

    help: str = ""
    label: str = ""
    minimum: float | None = None
    maximum: float | None = None
    # False for an option that describes the input, and is recorded with it.
    is_recorded: bool = field(default=True, kw_only=True)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """Yield magicgui's widget options, which it reads from `dict(option)`."""
        yield "widget_type", "napari_hemo.plugin.magic_types.OptionWidget"
        yield "option", self


@dataclass(frozen=True)
class Parameter:
    """An `Option` with its parameter's name, default and `kind` (bool, int, float or str)."""

    name: str
    kind: type
    default: Any
    option: Option
    choices: tuple[Any, ...] = ()
    # Other types that a script may pass instead of `kind`, such as a list instead of text.
    other_types: tuple[Any, ...] = ()

    @property
    def accepts_path(self) -> bool:
        return any(get_origin(other) is PathLike for other in self.other_types)

    @property
    def label(self) -> str:
        return self.option.label or self.name.replace("_", " ").capitalize()

    def check(self, value: Any) -> None:
        """Raise `HemoError` unless `value` has this option's type and lies in its range."""
        if value is None and self.default is None:
            return
        low, high = self.option.minimum, self.option.maximum
        if self.choices and not (isinstance(value, Hashable) and value in self.choices):
            expected = "one of " + ", ".join(map(str, self.choices))
        elif not _has_type(value, self.kind):
            if self.other_types:
                return
            expected = _TYPE_DESCRIPTIONS[self.kind]
        elif low is not None and value < low:
            expected = f"at least {low:g}"
        elif high is not None and value > high:
            expected = f"at most {high:g}"
        else:
            return
        raise HemoError(f"{self.name} must be {expected}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    """Raise `HemoError` unless `value` is boolean. Text such as "no" would count as true."""
    Parameter(name, bool, False, Option()).check(value)


def _has_type(value: Any, kind: type) -> bool:
    is_boolean = isinstance(value, bool | np.bool_)
    if kind is bool:
        return is_boolean or (isinstance(value, Integral) and value in (0, 1))
    if kind is str:
        return isinstance(value, str)
    return (
        not is_boolean and isinstance(value, Integral if kind is int else Real) and value == value
    )


def get_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Return the keyword-only parameters of `function` that a control or a flag can set."""
    parameters = {}
    for name, parameter in inspect.signature(function).parameters.items():
        # A scikit-learn estimator's options need not be keyword-only.
        if parameter.kind is not parameter.KEYWORD_ONLY and not inspect.isclass(function):
            continue
        hint, option = _resolve_type_hint(parameter, function), None
        if get_origin(hint) is Annotated:
            hint, *extras = get_args(hint)
            option = next((extra for extra in extras if isinstance(extra, Option)), None)
        if described := create_parameter(name, hint, parameter.default, option or Option()):
            parameters[name] = described
    return parameters


def create_parameter(name: str, hint: Any, default: Any, option: Option) -> Parameter | None:
    """Describe a parameter whose type is `hint`, or return None if no control can set it."""
    other_types: list[Any] = []
    if get_origin(hint) in (Union, UnionType):
        hint, *other_types = (member for member in get_args(hint) if member is not NoneType)
    choices = get_args(hint) if get_origin(hint) is Literal else ()
    kind = type(choices[0]) if choices else hint
    if kind not in (bool, int, float, str):
        return None
    return Parameter(name, kind, default, option, choices, tuple(other_types))


def _resolve_type_hint(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """Resolve one annotation, since others may name types imported only under TYPE_CHECKING."""
    if parameter.annotation is parameter.empty:
        return type(parameter.default)
    target: Any = function
    names = inspect.unwrap(target.__init__ if inspect.isclass(function) else target)
    single_annotation = SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        return get_type_hints(
            single_annotation, getattr(names, "__globals__", {}), include_extras=True
        )["it"]
    except NameError:
        return type(parameter.default)


def validate_options(
    function: Callable[..., Any], provided: Mapping[str, Any], method_name: str
) -> dict[str, Any]:
    """Validate `provided` against the options of `function`, and fill in the defaults."""
    parameters = get_parameters(function)
    for name, value in provided.items():
        if name not in parameters:
            valid_names = ", ".join(parameters) or "none"
            raise HemoError(f"{method_name} has no option {name}; its options are: {valid_names}.")
        parameters[name].check(value)
    return {name: provided.get(name, parameter.default) for name, parameter in parameters.items()}


def partition_options(
    provided: Mapping[str, Any], methods: Mapping[str, Callable[..., Any]]
) -> list[dict[str, Any]]:
    """Split `provided` into validated options for each of `methods`, which are keyed by name."""
    valid_names = {name for method in methods.values() for name in get_parameters(method)}
    if unknown := set(provided) - valid_names:
        method_names, options = " and ".join(methods), ", ".join(sorted(valid_names)) or "none"
        raise HemoError(
            f"There is no option {min(unknown)}; those of {method_names} are: {options}."
        )
    return [
        validate_options(
            method, {key: provided[key] for key in get_parameters(method) if key in provided}, name
        )
        for name, method in methods.items()
    ]
