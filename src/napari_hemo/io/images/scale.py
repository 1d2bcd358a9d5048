"""Detection of a trustworthy physical scale in a file's metadata or sidecar."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.scan import MAX_DPI
from napari_hemo.io.images.header import ImageHeader

# Editors, browsers and cameras write a density in this range whatever the image shows.
_DEFAULT_DPI_RANGE = (71.5, 350.5)
# Screen densities, which replace a scanner's own when its image is exported for display.
SCREEN_DPI = (72, 96)
# libvips writes one pixel per millimetre when it has no density.
_LIBVIPS_DPI = 25.4
_MIN_TAG_DPI = 5
# Product lines, because "scan" also names area-scan and line-scan cameras and phone applications.
_SCANNER_DEVICE = re.compile(
    r"\b(scanjet|canoscan|coolscan|scansnap|scanmaker|artixscan|optic(book|film|pro|slim)"
    r"|epson scan|flat(bed|scan)|perfection|expression|lide\b|mfp\b|fi-\d|gt-\d)",
    re.I,
)
# Phone applications call themselves scanners too, so only scanner drivers are listed.
_SCANNER_SOFTWARE = re.compile(r"vuescan|silverfast|epson scan|scangear|naps2|\bx?sane\b", re.I)
_SIDECAR_SCALE = re.compile(r"image\s*scale\s*[:=]\s*(\d[\d.,]*)\s*dpi", re.I)
_SIDECAR_CHARACTERS = 2**20


@dataclass(frozen=True)
class ScaleEvidence:
    """A trusted `dpi` with its `source`, or else a `suggested_dpi` that the user must confirm."""

    dpi: float | None = None
    source: str | None = None
    suggested_dpi: float | None = None
    notes: tuple[str, ...] = ()
    sidecar: Path | None = None


def find_sidecar(path: Path) -> Path | None:
    """Return the text file of the same name, in which the Attinger data sets state a scale."""
    return next(filter(Path.is_file, map(path.with_suffix, (".txt", ".TXT"))), None)


def find_scale(path: Path, header: ImageHeader) -> ScaleEvidence:
    """Return the scale from a sidecar or, without one, from the image's own tags."""
    tagged = evaluate_density_tag(header)
    if (sidecar := find_sidecar(path)) is None:
        return tagged
    with wrap_os_error(sidecar), sidecar.open(encoding="utf-8", errors="replace") as file:
        text = file.read(_SIDECAR_CHARACTERS)
    if (match := _SIDECAR_SCALE.search(text)) is None:
        if _SIDECAR_SCALE.search(text.replace("\0", "")):
            raise HemoError(f"{sidecar} is not UTF-8 text, and may be UTF-16; save it as UTF-8.")
        return tagged
    if not re.fullmatch(r"\d+([.,](\d{1,2}|\d{4,}))?|\d{3,}\.\d{3}", match[1]):
        raise HemoError(f'{sidecar}: the scale "{match[1]}" is ambiguous; write it as 1200 dpi.')
    dpi = float(match[1].replace(",", "."))
    tag_dpi = tagged.dpi or tagged.suggested_dpi or dpi
    conflict = f"The image's own tag says {tag_dpi:g} dpi; check that it has not been resized."
    notes = () if np.isclose(tag_dpi, dpi, rtol=0.01) else (conflict,)
    return ScaleEvidence(dpi, "a .txt sidecar", notes=notes, sidecar=sidecar)


def evaluate_density_tag(header: ImageHeader) -> ScaleEvidence:
    if header.dpi is None or header.dpi > MAX_DPI:
        return ScaleEvidence()
    # ImageJ reports the density tag of an uncalibrated file as a calibration in inches.
    if header.imagej_unit and not header.imagej_unit.startswith("in"):
        dpi = float(f"{header.dpi:.6g}")
        return ScaleEvidence(dpi, "an ImageJ calibration") if dpi >= 1 else ScaleEvidence()
    dpi = round(header.dpi, 1)
    is_scanner = bool(
        _SCANNER_DEVICE.search(header.device) or _SCANNER_SOFTWARE.search(header.software)
    )
    if header.has_exposure or (header.device and not is_scanner):
        note = f"Its tag of {dpi:g} dpi is not a scale, because it seems to come from a camera."
        # An unknown device that records no exposure may be a scanner.
        return ScaleEvidence(suggested_dpi=None if header.has_exposure else dpi, notes=(note,))
    if dpi < _MIN_TAG_DPI or dpi == _LIBVIPS_DPI:
        return ScaleEvidence()
    if is_scanner and dpi not in SCREEN_DPI:
        return ScaleEvidence(dpi, "the scanner's tags")
    if not _DEFAULT_DPI_RANGE[0] <= dpi <= _DEFAULT_DPI_RANGE[1]:
        return ScaleEvidence(dpi, "the file's density tag")
    note = (
        f"Its tag of {dpi:g} dpi is not used as a scale, because editors write such values by "
        f"default. If it is right, set dpi to {dpi:g}."
    )
    return ScaleEvidence(suggested_dpi=dpi, notes=(note,))
