"""Small ENVI files, written without the package's own writer."""

import numpy as np

CODES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
VALUES = np.arange(1, 4 * 5 * 3 + 1, dtype="<u2").reshape(4, 5, 3)


def format_header(values=VALUES, interleave="bil", **fields):
    """Underscores in a field's name stand for spaces, and None leaves a field out."""
    lines, samples, bands = values.shape
    fields = {
        "samples": samples,
        "lines": lines,
        "bands": bands,
        "data_type": CODES[values.dtype.str[1:]],
        "interleave": interleave,
        "byte_order": int(values.dtype.str[0] == ">"),
    } | fields
    rows = []
    for key, value in fields.items():
        if isinstance(value, list | np.ndarray):
            value = "{" + ", ".join(map(str, value)) + "}"
        if value is not None:
            rows.append(f"{key.replace('_', ' ')} = {value}\n")
    return "ENVI\n" + "".join(rows)


def encode_raw(values=VALUES, interleave="bil"):
    return values.transpose(AXES[interleave.lower()]).tobytes()


def write_envi(path, values=VALUES, interleave="bil", prefix=b"", **fields):
    """Write `path` as the data file, and return its header."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(prefix + encode_raw(values, interleave))
    header = path.with_suffix(".hdr")
    header.write_text(format_header(values, interleave, **fields), encoding="utf-8")
    return header
