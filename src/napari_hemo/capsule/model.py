"""The default detector's model, and its saved form."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.capsule.detectors import Frame, detector
from napari_hemo.capsule.field import SIDE
from napari_hemo.capsule.legacy_network import LegacyNetwork
from napari_hemo.capsule.network import CellNetwork
from napari_hemo.capsule.schemas import ModelMetrics
from napari_hemo.core.paths import FilePath
from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.filters import resize
from napari_hemo.results.base import Outputs, Result
from napari_hemo.results.files import read_tables
from napari_hemo.results.integrity import wrap_corrupt_result_error
from napari_hemo.results.models import MODEL_NAME, read_model
from napari_hemo.results.record import Record, read_record
from napari_hemo.results.schema import Section, add_type_tag, decode_state, encode_state

if TYPE_CHECKING:
    import pandas as pd

JOB = "capsule train"
BUNDLED_MODEL_PATH = Path(__file__).with_name("default.npz")
_MIN_MASK_FRACTION = 16 / SIDE**2


@dataclass(frozen=True, eq=False, repr=False)
class Model(Result):
    """A frame bleeds if it scores above 0, and a pixel above `pixel_threshold`."""

    network: CellNetwork | LegacyNetwork
    pixel_threshold: float
    record: Record = field(default_factory=lambda: Record(JOB, "capsule model", {}, {}))
    tables: dict[str, "pd.DataFrame"] = field(default_factory=dict)
    # `evaluate` refuses the frames with these hashes, which the model was fitted to.
    training_hashes: Array = field(default_factory=lambda: np.empty(0, np.int64))

    table_name = "validation"
    metrics = Section(ModelMetrics, "figures")

    @property
    def validation(self) -> "pd.DataFrame | None":
        """Metrics on held-out frames, with their 95% intervals."""
        return self.tables.get("validation")

    @property
    def summary(self) -> str:
        return self.metrics.summary

    @property
    def state(self) -> dict[str, Any]:
        state = {"network": self.network, "pixel_threshold": self.pixel_threshold}
        return encode_state(state | {"seen": self.training_hashes})

    def is_training_frame(self, frame: Frame) -> bool:
        return hash_frame(frame.small) in self.training_hashes

    def score_frames(self, frames: Sequence[Frame]) -> Array:
        return self.network.score_frames(*_stack_frames(frames))

    def mask(self, frame: Frame) -> Array:
        """Return the bleeding mask, which for a flagged frame includes its top-scoring pixels."""
        (logits,) = self.network.compute_mask_logits(*_stack_frames([frame]))
        threshold = self.pixel_threshold
        if self.score_frames([frame])[0] > 0:
            rank = round(_MIN_MASK_FRACTION * logits.size)
            threshold = min(threshold, np.sort(logits, axis=None)[-rank])
        return resize(logits, frame.inside.shape) > threshold

    def get_outputs(self) -> Outputs:
        return Outputs(tables=self.tables, model=self.state)


def hash_frame(small_frame: Array) -> int:
    return int.from_bytes(hashlib.sha256(small_frame.tobytes()).digest()[:7])


def decode_model(state: dict[str, Any]) -> Model:
    # Model formats 1 and 2 have no type tag.
    network = decode_state(add_type_tag(state["network"], "capsule_network"))
    model = Model(network, float(state["pixel_threshold"]), training_hashes=state["seen"])
    # Weights of the wrong shape must fail here, not during a scan.
    network.compute_mask_logits(
        np.zeros((1, SIDE, SIDE, 3), np.uint8), np.ones((1, SIDE, SIDE), bool)
    )
    return model


def load(folder: FilePath) -> Model:
    """Load a saved model."""
    directory = Path(folder)
    record = read_record(directory, JOB)
    with wrap_corrupt_result_error(directory):
        model = decode_model(read_model(directory / MODEL_NAME))
        return replace(model, record=record, tables=read_tables(directory, record))


@cache
def load_default_model() -> Model:
    return decode_model(read_model(BUNDLED_MODEL_PATH))


@detector(threshold=0.0)
def default(frames: Sequence[Frame], *, model: Model) -> Array:
    """A small network that scores redness relative to its surroundings and shading."""
    return model.score_frames(frames)


@default.masks
def _compute_default_mask(frame: Frame, *, model: Model) -> Array:
    return model.mask(frame)


def _stack_frames(frames: Sequence[Frame]) -> tuple[Array, Array]:
    pixels = np.array([frame.small for frame in frames])
    return pixels, np.array([frame.field.small_mask for frame in frames])
