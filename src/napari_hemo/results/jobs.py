"""The decorator that binds, validates and records a job's options."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from types import UnionType
from typing import Annotated, Any, ParamSpec, TypeVar, Union, get_origin

from napari_hemo.core.options import get_parameters
from napari_hemo.results.base import Result

Arguments = ParamSpec("Arguments")
Output = TypeVar("Output")


def job(function: Callable[Arguments, Output]) -> Callable[Arguments, Output]:
    """Validate a function's options before each call, and add them to its result's record.

    The options are its keyword-only parameters of type `bool`, `int`, `float`, `str` or `Literal`.
    An option that the function has recorded itself, such as a default that it resolved from the
    input, keeps that value.
    """
    signature, list_parameters = inspect.signature(function), cache(get_parameters)

    @wraps(function)
    def run_job(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Output:
        provided = signature.bind(*arguments, **keywords).arguments
        options = {}
        for name, parameter in list_parameters(function).items():
            if name in provided:
                parameter.check(provided[name])
            if parameter.option.is_recorded:
                options[name] = provided.get(name, parameter.default)
        result = function(*arguments, **keywords)
        if isinstance(result, Result):
            recorded = result.record.options
            recorded |= {name: value for name, value in options.items() if name not in recorded}
        return result

    run_job.__signature__ = _annotate_for_magicgui(signature)  # type: ignore[attr-defined]
    return run_job


def _annotate_for_magicgui(signature: inspect.Signature) -> inspect.Signature:
    """Give each input a layer chooser or file picker, and hide what no control can set."""
    parameters = []
    for parameter in signature.parameters.values():
        hint, metadata = parameter.annotation, dict[str, Any]()
        if parameter.kind is parameter.VAR_KEYWORD:
            metadata = {"widget_type": "EmptyWidget", "gui_only": True}
        elif parameter.default is parameter.empty:
            if hint is Any or _is_union(hint):
                metadata = {"widget_type": "napari_hemo.plugin.magic_types.InputWidget"}
        elif parameter.kind is not parameter.KEYWORD_ONLY or callable(parameter.default):
            metadata = {"widget_type": "EmptyWidget"}
        is_annotated = not metadata or get_origin(hint) is Annotated
        annotation = hint if is_annotated else Annotated[hint, tuple(metadata.items())]
        parameters.append(parameter.replace(annotation=annotation))
    # magicgui looks up its return callback by a single class.
    returned = Result if _is_union(signature.return_annotation) else signature.return_annotation
    return signature.replace(parameters=parameters, return_annotation=returned)


def _is_union(hint: Any) -> bool:
    return get_origin(hint) in (Union, UnionType)
