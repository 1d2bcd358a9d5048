"""The registries of reducers and classifiers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from napari_hemo.core.registry import Registry

Factory = TypeVar("Factory", bound=Callable[..., Any])

_DEFAULT_MAX_ROWS = 100_000

# Each is a scikit-learn estimator's class, or a function that makes an estimator.
REDUCERS: Registry[Callable[..., Any]] = Registry("reducer")
CLASSIFIERS: Registry[Callable[..., Any]] = Registry("classifier")


@dataclass(frozen=True)
class Choice:
    """A method's name, with the values of its options."""

    name: str
    options: dict[str, Any]


def classifier(
    *, grid: Mapping[str, Sequence[Any]] | None = None, most_rows: int = _DEFAULT_MAX_ROWS
) -> Callable[[Factory], Factory]:
    """Set a classifier's search `grid` and its maximum training row count, `most_rows`.

    A classifier needs no decorator if these defaults suit it.
    """

    def annotate_factory(factory: Factory) -> Factory:
        annotated: Any = factory
        annotated.grid, annotated.most_rows = grid or {}, most_rows
        return factory

    return annotate_factory


def get_search_grid(name: str) -> Mapping[str, Sequence[Any]]:
    return getattr(CLASSIFIERS.load(name), "grid", {})


def get_max_rows(name: str) -> int:
    return getattr(CLASSIFIERS.load(name), "most_rows", _DEFAULT_MAX_ROWS)
