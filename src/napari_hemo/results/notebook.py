"""The HTML representation of results in a notebook."""

import base64
from io import BytesIO
from typing import Any

from napari_hemo.core.spectrum import Array

_ROWS = 10


def encode_data_uri(pixels: Array, longest_px: int = 1100) -> str:
    """Return `pixels` as a JPEG data URI. Re-encoding removes any metadata."""
    from PIL import Image

    image, content = Image.fromarray(pixels), BytesIO()
    image.thumbnail((longest_px, longest_px))
    image.save(content, "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def as_html(result: Any) -> str:
    import html

    parts = [f"<p><b>{html.escape(result.record.name)}</b>: {html.escape(result.summary)}</p>"]
    if (overlay := result.overlay) is not None:
        parts.append(f'<img src="{encode_data_uri(overlay, 600)}" alt="The findings">')
    if (table := result.main_table) is not None and len(table):
        parts.append(table.to_html(index=False, max_rows=_ROWS, float_format="{:.3g}".format))
    return "\n".join(parts)
