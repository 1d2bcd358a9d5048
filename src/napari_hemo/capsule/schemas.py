"""The typed sections of this package's records. Each field name is a saved key."""

from dataclasses import dataclass
from typing import Annotated, Any

from napari_hemo.core.options import Option
from napari_hemo.core.paths import FilePath
from napari_hemo.core.spectrum import Array
from napari_hemo.results.provenance import FileDescription

MethodOption = Annotated[str, Option('The detector. "paper" is the rule of Pan et al.')]
ThresholdOption = Annotated[
    float | None, Option("Flag frames that score above this. Each method has its own default.")
]
CaptureRateOption = Annotated[
    float | None,
    Option("Frames captured per second, not the playback rate.", "Capture rate", 1e-3, 1e3),
]
TimestampsOption = Annotated[
    FilePath | Array | None,
    Option("A table with the capture time of each frame of one study.", is_recorded=False),
]
RerankOption = Annotated[
    bool,
    Option("Order unreviewed events by their similarity to accepted and rejected ones.", "Re-rank"),
]


@dataclass(frozen=True)
class DisplayOptions:
    """The options that can be changed without scanning again."""

    threshold: ThresholdOption = None
    capture_rate: CaptureRateOption = None
    rerank: RerankOption = True


@dataclass(frozen=True)
class MethodOptions:
    method: str


@dataclass(frozen=True)
class ScreeningOptions:
    method: str
    threshold: float
    capture_rate: float | None
    rerank: bool = True
    review_version: int = 2


@dataclass(frozen=True)
class ScreeningInputs:
    simulated: bool
    files: list[FileDescription]
    # The output of `encode_times`, if the study records when its frames were captured.
    frame_times: str | None = None


@dataclass(frozen=True)
class ScreeningMetrics:
    frames: int


@dataclass(frozen=True)
class ModelRecipe:
    model: dict[str, Any] | None = None


@dataclass(frozen=True)
class ModelMetrics:
    summary: str = "The model that comes with napari-hemo."
