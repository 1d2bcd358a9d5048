"""The registration of source and result types with magicgui, which runs on import.

It may be imported while any other module of `plugin` is, so it imports those only in functions.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, get_args

from magicgui import register_type
from magicgui.type_map import get_widget_class
from magicgui.widgets import ComboBox, FileEdit, Widget

from napari_hemo.core.cube import Cube
from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import Option, create_parameter
from napari_hemo.core.scan import Scan
from napari_hemo.core.study import Study
from napari_hemo.results.base import Result

_SOURCE_TYPES = (Cube, Scan, Study)


class _WidgetFactory(Widget):
    """magicgui takes only a class as `widget_type`, and this one constructs other classes."""

    create: Callable[..., Widget]

    def __new__(cls, **keywords: Any) -> Any:
        return cls.create(**keywords)


class InputWidget(_WidgetFactory):
    """A layer chooser for a parameter that accepts a source, and otherwise a file picker."""

    @staticmethod
    def create(*, name: str, annotation: Any, **_: Any) -> Widget:
        hint = get_args(annotation)[0]
        kinds = tuple(kind for kind in get_args(hint) if kind in _SOURCE_TYPES)
        if not kinds:
            return FileEdit(name=name)
        return ComboBox(name=name, choices=partial(_list_choices, kinds))


class OptionWidget(_WidgetFactory):
    """The control of a parameter that is annotated with an `Option`."""

    @staticmethod
    def create(*, name: str, value: Any, annotation: Any, option: Option, **_: Any) -> Widget:
        from magicgui.widgets import create_widget

        hint = get_args(annotation)[0]
        parameter = create_parameter(name, hint, value, option)
        if parameter is None:
            return create_widget(value, hint, name, options={"tooltip": option.help})
        from napari_hemo.plugin.widgets.option_controls import create_control

        return create_control(parameter)


def _find_viewer(widget: Widget) -> Any:
    """Return the viewer that holds `widget`, or else the current viewer, or None."""
    import napari

    # napari registers this lookup as the bound value of its `Viewer` type. It returns a proxy.
    viewer = get_widget_class(annotation=napari.Viewer)[1]["bind"](widget)
    return getattr(viewer, "__wrapped__", viewer)


def _list_choices(kinds: tuple[type, ...], widget: Widget) -> list[tuple[str, Any]]:
    """Return each distinct source of these `kinds` in the viewer, with its layer name."""
    from napari_hemo.plugin.layers import from_layer

    viewer = _find_viewer(widget)
    choices: dict[int, tuple[str, Any]] = {}
    for layer in viewer.layers if viewer else ():
        with suppress(HemoError):
            if isinstance(source := from_layer(layer), kinds):
                choices.setdefault(id(source), (layer.name, source))
    return list(choices.values())


def _show_result(widget: Widget, result: Any, _: type) -> None:
    from napari_hemo.plugin.display import show

    if result is not None and (viewer := _find_viewer(widget)) is not None:
        show(result, viewer)


for _kind in _SOURCE_TYPES:
    register_type(_kind, choices=partial(_list_choices, (_kind,)), return_callback=_show_result)
register_type(Result, return_callback=_show_result)
