"""Result types, each registered once under the entry-point group `napari_hemo.result_types`."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from napari_hemo.core.errors import HemoError
from napari_hemo.core.paths import FilePath
from napari_hemo.core.registry import Registry
from napari_hemo.core.spectrum import Array
from napari_hemo.results.record import RECORD_NAME, read_record

if TYPE_CHECKING:
    from napari_hemo.results.base import Result

# A function, or its name as "module:function", which is imported only when it is needed.
Hook = Callable[..., Any] | str
# Functions that each draw on an empty matplotlib figure, by the plot's name.
Plots = dict[str, Callable[[Any], None]]


@dataclass(frozen=True)
class ResultType:
    """How to load, rerun, compare, report and display one kind of result.

    List it under the entry-point group `napari_hemo.result_types`, with the `job` of its records
    as the entry point's name.

    Parameters
    ----------
    title
        The heading of its report.
    load
        ``load(directory)`` returns the saved result.
    replay
        ``replay(saved_result, progress)`` returns the result of running the analysis again.
    replay_attachments
        ``replay_attachments(saved_result, new_result)`` returns keywords for ``new_result.save``
        that repeat anything else that was saved, such as a comparison with truth.
    ignored_columns, mask_patterns
        A rerun compares every metric, TIFF and CSV except these columns, and also compares the
        image files that match these patterns.
    report
        ``report(result)`` returns its `ReportContent`.
    layers
        ``layers(result)`` returns napari ``(data, keywords, layer_type)`` tuples, lowest first.
    widget, plugin
        The display name of the widget that a drop opens, and the napari plugin that has it.
    source_type, restore
        A source of this class, or of these classes, opens the same widget, and
        ``restore(source)`` returns the result that was last kept for it, or None.
    analyse_file
        ``analyse_file(path)`` returns the result for a dropped table or TOML file that is this
        job's input, and None for any other.
    """

    title: str
    load: Hook
    _: KW_ONLY
    replay: Hook | None = None
    replay_attachments: Hook | None = None
    ignored_columns: Sequence[str] = ()
    mask_patterns: Sequence[str] = ()
    report: Hook | None = None
    layers: Hook | None = None
    widget: str | None = None
    plugin: str = "napari-hemo"
    source_type: type | tuple[type, ...] | None = None
    restore: Hook | None = None
    analyse_file: Hook | None = None


@dataclass(frozen=True)
class ReportContent:
    """The content of a report, besides its summary, table, options and provenance.

    Parameters
    ----------
    method, limits
        A paragraph on each.
    findings
        Sentences that follow the summary.
    plots
        Functions that each draw on an empty matplotlib figure, by the plot's name.
    list_images
        Returns (8-bit image, caption) pairs. The default is the result's overlay.
    hides_directory_names
        Set if the name of an input directory may identify a patient.
    """

    method: str = ""
    limits: str = ""
    _: KW_ONLY
    findings: Sequence[str] = ()
    plots: Plots = field(default_factory=dict)
    list_images: Callable[[], Sequence[tuple[Array, str]]] | None = None
    model_digests: Mapping[str, str] = field(default_factory=dict)
    hides_directory_names: bool = False


RESULT_TYPES = Registry("result_type", ResultType)


def call_hook(hook: Hook, *arguments: Any) -> Any:
    return (pkgutil.resolve_name(hook) if isinstance(hook, str) else hook)(*arguments)


def get_result_type(result: "Result") -> ResultType:
    return RESULT_TYPES.load(result.record.job)


def find_result_type(subject: object) -> ResultType | None:
    """Return the type of a result, or the first type whose `source_type` matches a source.

    A result type that fails to load is skipped in the search by `source_type`.
    """
    if hasattr(subject, "record"):
        return get_result_type(cast("Result", subject))
    for result_type in RESULT_TYPES.load_all().values():
        if result_type.source_type is not None and isinstance(subject, result_type.source_type):
            return result_type
    return None


def analyse_file(path: Path) -> "Result | None":
    """Return the result of the first job whose input is the table or TOML file at `path`."""
    hooks = filter(None, (entry.analyse_file for entry in RESULT_TYPES.load_all().values()))
    return next(filter(None, (call_hook(hook, path) for hook in hooks)), None)


def get_result_directory(path: FilePath) -> Path:
    """Return a result's directory, from that directory or from its `run.json`."""
    return Path(path).parent if Path(path).name == RECORD_NAME else Path(path)


def load(path: FilePath) -> Any:
    """Reopen any saved result, model or reference, from its directory or its `run.json`."""
    directory = get_result_directory(path)
    job = read_record(directory, with_recipe=False).job
    if job not in RESULT_TYPES.names():
        raise HemoError(
            f'{directory} holds the result of "{job}"; install the plugin that made it, or upgrade '
            "napari-hemo."
        )
    return call_hook(RESULT_TYPES.load(job).load, directory)
