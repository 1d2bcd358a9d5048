"""`hemo capsule`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from napari_hemo.capsule import evaluate, load, scan, train
from napari_hemo.capsule.detectors import DETECTORS
from napari_hemo.cli.batches import add_batch_arguments, format_message, load_cached, run_batch
from napari_hemo.cli.console import (
    add_method_options,
    add_options,
    add_output_arguments,
    add_subcommands,
    get_method_options,
    get_provided_options,
    run_once,
)
from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import get_parameters
from napari_hemo.core.progress import Progress
from napari_hemo.io.discovery import Discovery
from napari_hemo.io.frames import open_study
from napari_hemo.io.inputs import InputKind
from napari_hemo.results.record import is_result

_STUDY_KINDS: tuple[InputKind, ...] = ("frames", "frame_directory")
_FRAMES_HELP = (
    "A CSV of file and label, and optionally mask, group and fold; a directory with the "
    "subdirectories bleeding, normal and masks; or a reviewed result, or a directory of them."
)


def add_capsule_arguments(parser: ArgumentParser) -> None:
    command = add_subcommands(parser)
    scanning = command("scan", "Score each frame for bleeding, and rank the events.")
    add_batch_arguments(scanning, "A video, a folder of frames or a still.")
    _add_method_arguments(scanning, scan)
    names = "Show the name of a study's folder in its report. It may identify the patient."
    scanning.add_argument("--report-names", action="store_true", help=names)
    camera = "The other camera's recording, which is scanned with the one INPUT as one study."
    scanning.add_argument("--second-camera", type=Path, metavar="PATH", help=camera)
    scanning.set_defaults(run=_scan_all)

    training = command("train", "Adapt the bundled model to your own labelled frames.")
    training.add_argument("frames", type=Path, metavar="FRAMES", help=_FRAMES_HELP)
    add_output_arguments(training, "The model.")
    add_options(training, get_parameters(train).values())
    training.set_defaults(run=_train)

    evaluating = command("evaluate", "Measure a detector on labelled frames, with intervals.")
    evaluating.add_argument("frames", type=Path, metavar="FRAMES", help=_FRAMES_HELP)
    add_output_arguments(evaluating, "The metrics.")
    _add_method_arguments(evaluating, evaluate)
    evaluating.set_defaults(run=_evaluate)


def _add_method_arguments(parser: ArgumentParser, function: Any) -> None:
    add_options(parser, get_parameters(function).values())
    parser.add_argument("--model", type=Path, metavar="DIR", help="A hemo capsule train output.")
    summary = f"--method is one of: {', '.join(DETECTORS.names())}."
    add_method_options(
        parser, summary, (detector.function for detector in DETECTORS.load_all().values())
    )


def _get_method_keywords(arguments: Namespace, function: Any) -> dict[str, Any]:
    model = arguments.model and load_cached(load, arguments.model)
    return (
        get_provided_options(arguments, function) | get_method_options(arguments) | {"model": model}
    )


def _scan_all(arguments: Namespace) -> int:
    _get_method_keywords(arguments, scan)
    if arguments.second_camera or "timestamps" in get_provided_options(arguments, scan):
        _check_single_study(arguments.inputs)
    return run_batch(arguments, _scan, *_STUDY_KINDS)


def _check_single_study(inputs: list[Path]) -> None:
    """Refuse a batch, in which one study's camera or timestamps would be applied to others."""
    discovery = Discovery(frozenset(_STUDY_KINDS), is_result).add_arguments(inputs)
    if len(discovery.inputs) > 1:
        raise HemoError(
            "--second-camera and --timestamps describe one study, but INPUT names "
            f"{len(discovery.inputs):,}; scan each study with its own command."
        )


def _scan(arguments: Namespace, source: Path, output_directory: Path, progress: Progress) -> str:
    study = open_study([source, arguments.second_camera] if arguments.second_camera else source)
    options = _get_method_keywords(arguments, scan)
    result = scan(study, progress=progress, **options)
    result.save(output_directory)
    return format_message(result)


def _train(arguments: Namespace) -> int:
    return run_once(arguments, train, arguments.frames, **get_provided_options(arguments, train))


def _evaluate(arguments: Namespace) -> int:
    return run_once(
        arguments, evaluate, arguments.frames, **_get_method_keywords(arguments, evaluate)
    )
