"""Reading the images and tables of a saved result."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.spectrum import Array
from napari_hemo.io.tables import unescape_formula
from napari_hemo.results.record import Record

if TYPE_CHECKING:
    import pandas as pd


def read_image(directory: Path, name: str, shape: tuple[int, ...] | None = None) -> Array:
    """Read the grey or RGB image `name`, which must have `shape` if that is not None."""
    import tifffile

    path = directory / f"{name}.tif"
    with wrap_os_error(path), path.open("rb") as file:
        try:
            image = tifffile.imread(file)
            is_rgb = image.shape[2:] == (3,) and image.dtype == np.uint8
            if not (image.size and (image.ndim == 2 or is_rgb) and shape in (None, image.shape)):
                raise ValueError(f"it is shaped {image.shape}")
        except Exception as error:  # Each codec raises its own exception type.
            raise HemoError(f"{path} is damaged ({error}); run the analysis again.") from error
    return image


def read_preview(directory: Path, record: Record) -> Array | None:
    """Read the saved copy of the input, which is displayed if the original is unavailable."""
    if "picture.tif" not in record.files:
        return None
    return read_image(directory, "picture").astype(np.uint8, copy=False)


def read_table(directory: Path, name: str, text: Sequence[str] = ()) -> "pd.DataFrame":
    """Read the table `name`. The columns in `text` are strings even if they hold only digits."""
    import pandas as pd

    path = directory / f"{name}.csv"
    with wrap_os_error(path):
        try:
            table = pd.read_csv(
                path, keep_default_na=False, na_values=[""], dtype=dict.fromkeys(text, str)
            )
        except ValueError as error:
            raise HemoError(f"{path} is damaged ({error}); run the analysis again.") from error
    if table.empty:
        # pandas gives `object` to a column with no rows, which numerical methods refuse.
        return table.astype({column: int for column in table if column not in text})
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(
            lambda cell: unescape_formula(cell) if isinstance(cell, str) else cell
        )
    return table


def read_tables(
    directory: Path, record: Record, text: Sequence[str] = ()
) -> dict[str, "pd.DataFrame"]:
    names = [name.removesuffix(".csv") for name in record.files if name.endswith(".csv")]
    return {name: read_table(directory, name, text) for name in names}
