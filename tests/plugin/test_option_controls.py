"""The magicgui controls that are generated from function signatures."""

from typing import Annotated, Literal

import pytest
from magicgui import widgets
from qtpy.QtCore import Qt

import napari_hemo as hemo
from napari_hemo.core.options import get_parameters
from napari_hemo.io.wavelengths import WavelengthsOption
from napari_hemo.plugin.widgets.controls import Choice
from napari_hemo.plugin.widgets.option_controls import OptionForm


def run_job(
    *,
    count: Annotated[int, hemo.Option("The round count.", "Rounds", 1)] = 1000,
    weight: Annotated[float, hemo.Option(minimum=0, maximum=10)] = 0.15,
    size: Annotated[float | None, hemo.Option(minimum=1e-4, maximum=100)] = None,
    threshold: float | None = None,
    limit: int | None = None,
    is_enabled: bool = True,
    preset: Literal["default", "paper"] = "paper",
    models: str = "svm",
    wavelengths_nm: WavelengthsOption = None,
): ...


@pytest.fixture
def form(qtbot):
    form = OptionForm(get_parameters(run_job).values())
    qtbot.addWidget(form.native)
    return form


def test_controls_match_the_signature(form):
    controls = form.controls
    assert form.values == run_job.__kwdefaults__
    assert isinstance(controls["count"], widgets.SpinBox)
    assert isinstance(controls["weight"], widgets.FloatSpinBox)
    assert isinstance(controls["is_enabled"], widgets.CheckBox)
    assert isinstance(controls["preset"], widgets.ComboBox)
    assert isinstance(controls["wavelengths_nm"].browse_button, widgets.PushButton)
    assert controls["weight"].range == (0, 10)
    assert (controls["count"].label, controls["count"].tooltip) == ("Rounds", "The round count.")


@pytest.mark.parametrize("value", [1e-4, 0.04233, 25.4 / 600, 100])
@pytest.mark.parametrize("name", ["size", "threshold"])
def test_an_assigned_number_is_not_rounded(form, name, value):
    form.set_values({name: value})
    form.controls[name].spin_box.native.interpretText()
    assert form.values[name] == value


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("weight", 10.5),
        ("weight", float("nan")),
        ("size", 0),
        ("count", 2.5),
        ("count", 2**40),
        ("count", "many"),
        ("is_enabled", "no"),
        ("preset", "other"),
        ("unknown", 1),
    ],
)
def test_an_invalid_value_raises_and_changes_nothing(form, name, value):
    with pytest.raises(hemo.HemoError):
        form.set_values({name: value})
    assert form.values == run_job.__kwdefaults__


@pytest.mark.parametrize(("text", "expected"), [("0.04233", 0.04233), ("1e-4", 1e-4), ("0,5", 0.5)])
def test_typed_numbers_are_parsed(form, qtbot, text, expected):
    type_text(qtbot, form.controls["weight"].native, text)
    assert form.values["weight"] == expected


def type_text(qtbot, spin_box, text):
    spin_box.selectAll()
    qtbot.keyClicks(spin_box, text)
    qtbot.keyClick(spin_box, Qt.Key.Key_Return)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("weight", "11", "a number from 0 to 10"),
        ("weight", "abc", "a number from 0 to 10"),
        ("count", "-5", "an integer of at least 1"),
        ("count", "1,000", "an integer of at least 1"),
        ("count", "2.5", "an integer of at least 1"),
    ],
)
def test_invalid_text_is_kept_and_raises_until_corrected(form, qtbot, name, text, message):
    spin_box = form.controls[name].native
    type_text(qtbot, spin_box, text)
    assert spin_box.text() == text
    with pytest.raises(hemo.HemoError, match=f'{message}, not "{text}"'):
        _ = form.values
    type_text(qtbot, spin_box, "7")
    assert form.values[name] == 7


def test_assigning_stepping_or_auto_discards_invalid_text(form, qtbot):
    weight, size = form.controls["weight"], form.controls["size"]
    type_text(qtbot, weight.native, "11")
    weight.value = 0.15
    assert (weight.native.text(), weight.value) == ("0.15", 0.15)
    type_text(qtbot, weight.native, "11")
    weight.native.stepBy(1)
    assert weight.value == 0.16
    size.value = 2
    type_text(qtbot, size.spin_box.native, "101")
    size.auto_box.value = True
    assert (size.spin_box.native.text(), size.value) == ("automatic", None)


@pytest.mark.parametrize("name", ["size", "threshold", "limit"])
def test_an_optional_number_has_an_automatic_state(form, name):
    control, emitted = form.controls[name], []
    control.changed.connect(emitted.append)
    assert (control.spin_box.native.text(), control.spin_box.enabled) == ("automatic", False)
    form.set_values({name: 3})
    assert (control.spin_box.native.text(), control.auto_box.value) == ("3", False)
    form.set_values({name: None})
    control.auto_box.native.click()
    assert emitted == [3, None, 3]


def test_a_choice_keeps_items_with_equal_labels(qapp):
    choice, first, second = Choice(), [1], [2]
    choice.set_items([("name", first), ("name", second)])
    choice.value = second
    choice.reset_choices()
    assert len(choice) == 2
    assert choice.value is second
