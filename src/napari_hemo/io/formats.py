"""The table of file formats. Readers, file dialogs, batches and `napari.yaml` all follow it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.paths import get_natural_sort_key, is_system_file

Content = Literal["cube", "image", "frames", "mask", "spectra", "table", "scene"]

_SIGNATURE_BYTES = 132
_CONTENT_NOUNS: dict[Content, str] = {
    "cube": "a cube",
    "image": "a still image",
    "frames": "a video or a frame",
    "mask": "a mask",
    "spectra": "a spectral library",
    "table": "a table",
    "scene": "a scene",
}


@dataclass(frozen=True, eq=False)
class Format:
    """A file format.

    Attributes
    ----------
    description
        The format's name as a noun phrase, for messages.
    contents
        What a file in this format can hold.
    signature
        A regular expression for the first bytes of the file, if the format has one.
    remedy
        How to convert the file. It is set only for a format that is recognised and not read.
    """

    description: str
    suffixes: tuple[str, ...]
    contents: tuple[Content, ...]
    signature: bytes | None = None
    remedy: str = ""

    @property
    def is_supported(self) -> bool:
        return not self.remedy

    def can_read(self, content: Content) -> bool:
        return self.is_supported and content in self.contents


FORMATS: list[Format] = []


def _register_format(
    description: str,
    extensions: str,
    contents: tuple[Content, ...],
    signature: bytes | None = None,
    remedy: str = "",
) -> Format:
    suffixes = tuple(f".{extension}" for extension in extensions.split())
    FORMATS.append(Format(description, suffixes, contents, signature, remedy))
    return FORMATS[-1]


_STILL: tuple[Content, ...] = ("image", "frames", "mask")
_ARRAY: tuple[Content, ...] = ("cube", "mask")
_TABULAR: tuple[Content, ...] = ("spectra", "table")
_RASTER: tuple[Content, ...] = ("cube", "mask", "spectra")

ENVI_HEADER = _register_format("an ENVI or ESRI header", "hdr", _RASTER)
ENVI_DATA = _register_format(
    "an ENVI or ESRI data file",
    "bil bin bip bsq cub cube cue dat fla float flt hyspex img raw sli spec",
    _RASTER,
)
MATLAB = _register_format("a MATLAB file", "mat", _ARRAY, rb"MATLAB \d\.\d MAT-file")
HDF5 = _register_format("an HDF5 file", "h5 hdf5 he5 nc", _ARRAY, rb"\x89HDF\r\n\x1a\n")
NPY = _register_format("a NumPy array", "npy", _ARRAY, rb"\x93NUMPY")
NPZ = _register_format("a NumPy archive", "npz", _ARRAY)
# DICOM precedes TIFF, because its 128-byte preamble may hold a TIFF header.
DICOM = _register_format("a DICOM file", "dcm dicom", ("frames",), rb".{128}DICM")
TIFF = _register_format("a TIFF image", "tif tiff", (*_STILL, "cube"), rb"II[*+]\0|MM\0[*+]")
JPEG = _register_format("a JPEG image", "jpg jpeg jpe jfif", _STILL, rb"\xff\xd8\xff[\xc0-\xfe]")
PNG = _register_format("a PNG image", "png", _STILL, rb"\x89PNG\r\n\x1a\n")
HEIC = _register_format("a HEIC image", "heic heif hif", _STILL, rb".{4}ftyp(hei[cxms]|m[is]f1)")
WEBP = _register_format("a WebP image", "webp", _STILL, rb"RIFF.{4}WEBP")
BMP = _register_format("a BMP image", "bmp", _STILL, rb"BM.{12}[\x0c\x28\x34\x38\x6c\x7c]\0\0\0")
GIF = _register_format("a GIF image", "gif", _STILL, rb"GIF8[79]a")
NETPBM = _register_format("a Netpbm image", "pbm pgm ppm", _STILL)
VIDEO = _register_format(
    "a video",
    "3gp asf avi flv h264 m2ts m2v m4v mkv mov mp4 mpeg mpg mts ts vob webm wmv",
    ("frames",),
    rb".{4}ftyp(iso|mp4|qt|M4V|3gp|avc)|RIFF.{4}AVI |\x1aE\xdf\xa3|0&\xb2u\x8ef\xcf\x11",
)
TEXT = _register_format("a text file", "csv tsv txt", _TABULAR)
XLSX = _register_format("an Excel workbook", "xlsx xlsm", _TABULAR)
SCENE_FILE = _register_format("a TOML scene file", "toml", ("scene",))

_DEVELOP = "develop it to a TIFF or JPEG at full size"
_AS_IMAGE, _AS_ENVI = "save it as TIFF or PNG", "export it as ENVI"
_AS_CSV, _AS_VIDEO = "save it as CSV (UTF-8)", "export it as MP4 or as a directory of frames"
DNG = _register_format("a DNG raw photograph", "dng", _STILL, None, _DEVELOP)
CAMERA_RAW = _register_format(
    "a camera raw photograph",
    "3fr arw cr2 cr3 crw iiq nef nrw orf pef raf rw2 sr2 srw x3f",
    _STILL,
    rb".{4}ftypcrx |FUJIFILMCCD-RAW|IIU\0\x18\0\0\0",
    _DEVELOP,
)
_register_format("an AVIF image", "avif", _STILL, rb".{4}ftypavi[fs]", _AS_IMAGE)
_register_format("a JPEG 2000 image", "jp2 j2k jpx", _STILL, rb"\0\0\0\x0cjP  ", _AS_IMAGE)
_register_format("a JPEG XL image", "jxl", _STILL, rb"\0\0\0\x0cJXL ", _AS_IMAGE)
_register_format("a Photoshop document", "psd psb", _STILL, rb"8BPS\0[\1\2]", _AS_IMAGE)
_register_format("an OpenEXR image", "exr", _STILL, rb"v/1\x01\x02", _AS_IMAGE)
_register_format("a Radiance HDR image", "", _STILL, rb"#\?(RADIANCE|RGBE)", _AS_IMAGE)
_register_format("a Targa image", "tga", _STILL, None, _AS_IMAGE)
_register_format("a microscope image", "czi lif nd2 oib", ("cube", "image"), None, _AS_IMAGE)
_register_format("a FITS file", "fits fit", ("cube",), rb"SIMPLE  =", _AS_ENVI)
_register_format("a classic NetCDF file", "", ("cube",), rb"CDF[\1\2\5]", _AS_ENVI)
_register_format("an HDF4 file", "hdf h4", ("cube",), rb"\x0e\x03\x13\x01", _AS_ENVI)
_register_format("a Cubert session", "cu3 cu3s", ("cube",), None, _AS_ENVI)
_register_format("an ERDAS image", "lan", ("cube",), rb"HEAD74|EHFA_HEADER_TAG", _AS_ENVI)
_register_format("a Nuance cube", "im3", ("cube",), None, _AS_ENVI)
_register_format("a NIfTI or NRRD volume", "nii nrrd", ("cube",), rb"NRRD000", _AS_ENVI)
_register_format("an MXF video", "mxf", ("frames",), None, _AS_VIDEO)
_register_format("an Ogg video", "ogv", ("frames",), rb"OggS\0", _AS_VIDEO)
_register_format("a PillCam video", "gvi gvf", ("frames",), None, _AS_VIDEO)
_register_format("a JCAMP-DX file", "jdx dx jcamp", ("spectra",), rb"\s*## ?TITLE ?=", _AS_CSV)
_register_format("a Galactic SPC file", "spc", ("spectra",), None, _AS_CSV)
_register_format("an ASD spectrum", "asd", ("spectra",), None, _AS_CSV)
_register_format("an Excel 97 workbook", "xls", _TABULAR, rb"\xd0\xcf\x11\xe0\xa1\xb1", _AS_CSV)
_register_format("an OpenDocument spreadsheet", "ods", _TABULAR, None, _AS_CSV)
_register_format("a PDF document", "pdf", (), rb"%PDF-\d", "export its images as TIFF")
_register_format("a point cloud", "las ply", (), rb"ply\r?\nformat", "open the cube itself")
ARCHIVE = _register_format(
    "an archive", "7z gz rar tar tgz zip", ("cube", "image", "frames"), None, "extract it first"
)

_FORMATS_BY_SUFFIX = {suffix: entry for entry in FORMATS for suffix in entry.suffixes}
_SIGNATURES = re.compile(
    b"|".join(
        b"(?P<f%d>%s)" % (index, entry.signature)
        for index, entry in enumerate(FORMATS)
        if entry.signature
    ),
    re.DOTALL,
)


def get_format_by_suffix(path: Path) -> Format | None:
    return _FORMATS_BY_SUFFIX.get(path.suffix.lower())


def read_format_signature(path: Path) -> Format | None:
    """Return the format whose signature starts the file, or None."""
    with wrap_os_error(path), path.open("rb", buffering=0) as file:
        first_bytes = file.read(_SIGNATURE_BYTES)
    match = _SIGNATURES.match(first_bytes)
    return FORMATS[int(match.lastgroup[1:])] if match and match.lastgroup else None


def identify_format(path: Path) -> Format | None:
    """Return a file's format from its signature or, without one, from its suffix."""
    by_suffix = get_format_by_suffix(path)
    # Raw photographs are TIFF containers whose first image is a thumbnail.
    if by_suffix in (DNG, CAMERA_RAW) and path.exists():
        return by_suffix
    return read_format_signature(path) or by_suffix


def guess_format(path: Path) -> Format | None:
    """Return a file's format from its suffix, and read its signature only if that is unknown."""
    if (by_suffix := get_format_by_suffix(path)) or not path.is_file():
        return by_suffix
    with suppress(HemoError):
        return read_format_signature(path)
    return None


def require_format(path: Path, content: Content, default: Format | None = None) -> Format:
    """Return the format of `path`, or `default` if it is unrecognised.

    Raises
    ------
    HemoError
        If `content` cannot be read from that format. The message names the format.
    """
    file_format = identify_format(path) or default
    if file_format is None:
        raise HemoError(f"{path} is not {_CONTENT_NOUNS[content]} in any supported format.")
    check_supported(path, file_format)
    if content not in file_format.contents:
        raise HemoError(f"{path} is {file_format.description}, not {_CONTENT_NOUNS[content]}.")
    return file_format


def check_supported(path: Path, file_format: Format) -> None:
    if not file_format.is_supported:
        raise HemoError(f"{path} is {describe_unsupported(file_format)}.")


def describe_unsupported(file_format: Format) -> str:
    return f"{file_format.description}, which is not supported; {file_format.remedy}"


def get_suffixes(*contents: Content) -> frozenset[str]:
    """Return the suffixes of the formats from which any of `contents` can be read."""
    return frozenset(
        suffix
        for entry in FORMATS
        if any(map(entry.can_read, contents))
        for suffix in entry.suffixes
    )


def build_dialog_filter(title: str, content: Content) -> str:
    """Return a Qt name filter for the formats that hold `content`."""
    return f"{title} ({' '.join(f'*{suffix}' for suffix in sorted(get_suffixes(content)))})"


def list_files(directory: Path, suffixes: frozenset[str] | None = None) -> list[Path]:
    """Return the visible files directly in `directory`, in natural order.

    A broken symbolic link is included, so that it is reported when it is read.
    """
    with wrap_os_error(directory), os.scandir(directory) as entries:
        paths = [
            directory / entry.name
            for entry in entries
            if not (entry.name.startswith(".") or is_system_file(entry.name) or entry.is_dir())
        ]
    matches = (path for path in paths if suffixes is None or path.suffix.lower() in suffixes)
    return sorted(matches, key=get_natural_sort_key)
