from pathlib import Path

import yaml

import napari_hemo as hemo
from napari_hemo.io.formats import ARCHIVE, FORMATS


def test_the_manifest_offers_every_format():
    manifest = yaml.safe_load((Path(hemo.__file__).parent / "napari.yaml").read_text())
    (reader,) = manifest["contributions"]["readers"]
    offered = {pattern[1:] for pattern in reader["filename_patterns"] if pattern.startswith("*.")}
    formats = [entry for entry in FORMATS if entry.contents and entry is not ARCHIVE]
    assert offered == {suffix for entry in formats for suffix in entry.suffixes}


def test_no_suffix_belongs_to_two_formats():
    suffixes = [suffix for entry in FORMATS for suffix in entry.suffixes]
    assert len(suffixes) == len(set(suffixes))
