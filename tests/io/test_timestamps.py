import pytest

import napari_hemo as hemo
from napari_hemo.io.timestamps import read_timestamps

NAMES = ["a.png", "b.png", "c.png"]


@pytest.mark.parametrize(
    "text",
    [
        "time_s\n0\n0.5\n62",
        "Frame;Time (s)\n1;10,0\n2;10,5\n3;72",
        "frame,time_ms\n2,62000\n0,0\n1,500",
        "file,time\nb.png,0:00:00.5\na.png,0:00:00\nc.png,0:01:02",
        "frame,time\n0,23:59:59\n1,23:59:59.5\n2,00:01:01",
        "frame,timestamp\n0,2024-03-31T23:59:59\n1,2024-03-31 23:59:59.5\n2,2024-04-01 00:01:01",
        "Exported times\n\nframe,time_s\n0,0\n1,0.5\n2,62",
    ],
)
def test_table_layouts_give_the_same_times(text, tmp_path):
    (tmp_path / "times.csv").write_text(text)
    assert read_timestamps(tmp_path / "times.csv", NAMES).tolist() == [0, 0.5, 62]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column named"),
        ("frame,score\n0,1", "no column named"),
        ("frame,time_s\n0,0\n1,1", "2 times for 3 frames"),
        ("frame,time_s\n0,0\n1,2\n2,1", "frame 2 before frame 1"),
        ("frame,time_s\n0,0\n1,\n2,1", "no time for frame 1"),
        ("frame,time_s\n0,0\n1,1\n1,2", 'frame is "2"'),
        ("frame,time\n0,0:10\n1,0:20\n2,0:30", "line 2"),
        ("frame,timestamp\n0,45365.1\n1,45365.2\n2,45365.3", "no unit"),
        ("frame,time_s\n0,0,5\n1,1,0\n2,1,5", "more cells"),
        ("frame;time_s\n0;1.000\n1;1,500\n2;2,000", "ambiguous"),
    ],
)
def test_invalid_table_raises_hemo_error(text, message, tmp_path):
    (tmp_path / "times.csv").write_text(text)
    with pytest.raises(hemo.HemoError, match=message):
        read_timestamps(tmp_path / "times.csv", NAMES)
