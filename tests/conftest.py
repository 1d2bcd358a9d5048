import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QApplication, QRadioButton

import napari_hemo as hemo

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"qapp", "qtbot"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("gui")


@pytest.fixture(autouse=True)
def reviews(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HEMO_REVIEWS", str(tmp_path_factory.mktemp("reviews")))


@pytest.fixture(scope="session")
def data():
    directory = Path(os.environ.get("HEMO_DATA", ""))
    if not (directory / "hyperblood").is_dir():
        pytest.skip("HEMO_DATA does not name the folder of real data")
    return directory


@pytest.fixture(scope="session")
def scanner_exif():
    """The EXIF block that makes a density tag count as a scale."""
    from PIL import Image

    exif = Image.Exif()
    exif[0x0110] = "CanoScan LiDE 400"
    return exif.tobytes()


@pytest.fixture(scope="session")
def scene():
    return hemo.simulate.blood_scene((120, 160))


@pytest.fixture
def scene_file(scene, tmp_path):
    return hemo.write_cube(tmp_path / "scene.hdr", scene.cube)[0]


@pytest.fixture(scope="session")
def e1(data):
    return hemo.open_cube(data / "hyperblood/data/E_1.hdr")


@pytest.fixture(scope="session")
def e1_truth(data):
    return np.load(data / "hyperblood/anno/E_1.npz")["gt"]


@pytest.fixture(scope="session")
def spatter():
    return hemo.simulate.spatter_scene((18, 12, 25), sheet_cm=(36, 32), dpi=150, drops=400)


@pytest.fixture(scope="session")
def pattern(spatter):
    return hemo.spatter.measure(spatter.scan)


@pytest.fixture(scope="session")
def room():
    return hemo.simulate.spatter_room([(25, 22, 24)], side_cm=45, dpi=130, drops=700)


@pytest.fixture(scope="session")
def room_file(room, tmp_path_factory):
    """A scene file beside an image of each surface, with no scale of its own."""
    from PIL import Image

    directory, tables = tmp_path_factory.mktemp("room"), []
    for sheet in room.sheets:
        name, corner = sheet.placement["name"], list(sheet.placement["corner_cm"])
        Image.fromarray(sheet.scan.preview).save(directory / f"{name}.png", compress_level=1)
        tables.append(
            f'[[surface]]\nimage = "{name}.png"\npreset = "{name}"\n'
            f"corner_cm = {corner}\ndpi = 130\n"
        )
    (directory / "case.toml").write_text("\n".join(tables))
    return directory / "case.toml"


@pytest.fixture(scope="session")
def population_directories(tmp_path_factory, scanner_exif):
    """Small simulated scans under two hypotheses, laid out as Attinger's are."""
    from PIL import Image

    root = tmp_path_factory.mktemp("populations")
    for name, scans in hemo.simulate.spatter_populations(
        9, sheet_cm=(36, 32), dpi=75, drops=300
    ).items():
        for number, scan in enumerate(scans):
            directory = root / name / f"pattern {number}"
            directory.mkdir(parents=True)
            Image.fromarray(scan.preview).save(
                directory / f"{name}{number}.jpg", dpi=(75, 75), quality=92, exif=scanner_exif
            )
    return {name: root / name for name in ("gunshot", "impact")}


@pytest.fixture(scope="session")
def hand():
    return hemo.simulate.hand((240, 240), skin_type=5, seed=3)


@pytest.fixture(scope="session")
def strokes(hand):
    """Vein on two short stretches, and skin on a few lines."""
    from scipy import ndimage

    painted = np.zeros(hand.veins.shape, np.uint8)
    skin = hand.limb & ~ndimage.binary_dilation(hand.veins, iterations=3)
    for rows in (np.s_[60:63], np.s_[125:128], np.s_[200:203]):
        painted[rows][skin[rows]] = 2
    for rows in (np.s_[130:145], np.s_[190:200]):
        painted[rows][ndimage.binary_erosion(hand.veins)[rows]] = 1
    return painted


@pytest.fixture(scope="session")
def vein_table(tmp_path_factory):
    """Two crops each of six people."""
    from PIL import Image

    directory, lines = tmp_path_factory.mktemp("veins"), ["cube,mask,subject,skin type"]
    for number in range(12):
        skin_type = (1, 4, 6)[number // 4]
        crop = hemo.simulate.hand_crop(32, skin_type=skin_type, seed=number)
        hemo.write_cube(directory / f"{number}.hdr", crop.cube)
        Image.fromarray(crop.veins).save(directory / f"{number}_mask.png")
        lines.append(f"{number}.hdr,{number}_mask.png,p{number // 2},{skin_type}")
    (directory / "study.csv").write_text("\n".join(lines))
    return directory / "study.csv"


@pytest.fixture(scope="session")
def study():
    return hemo.simulate.capsule_study(
        120, side=160, bleeds=[range(20, 30), range(70, 71), range(100, 104)]
    )


@pytest.fixture(scope="session")
def video(study, tmp_path_factory):
    from napari_hemo.io.video import write_video

    path = tmp_path_factory.mktemp("video") / "study.mp4"
    return write_video(path, study.footage.read(0, len(study)), g="25", crf="18")


@pytest.fixture(scope="session")
def capsule_table(tmp_path_factory):
    """Four frames each of six patients."""
    from PIL import Image

    directory, lines = tmp_path_factory.mktemp("frames"), ["file,label,group"]
    (directory / "masks").mkdir()
    for patient in range(6):
        footage = hemo.simulate.capsule_study(
            99, side=96, bleeds=[range(40, 99)], seed=patient
        ).footage
        for number in (0, 30, 50, 80):
            name = f"{patient}_{number}.png"
            Image.fromarray(next(footage.read(number, number + 1))).save(directory / name)
            Image.fromarray(footage.blood(number) > 0.3).save(directory / "masks" / name)
            lines.append(f"{name},{'Bleeding' if number > 40 else 'normal'},{patient}")
    (directory / "frames.csv").write_text("\n".join(lines))
    return directory / "frames.csv"


@pytest.fixture(scope="session")
def stain():
    return hemo.simulate.stain_photograph("cloth", (240, 320), seed=4)


@pytest.fixture
def stain_file(stain, tmp_path, scanner_exif):
    from PIL import Image

    Image.fromarray(stain.picture).save(tmp_path / "stain.png", dpi=(254, 254), exif=scanner_exif)
    return tmp_path / "stain.png"


@pytest.fixture(scope="session")
def wipe_directory(tmp_path_factory):
    """Four videos of each of two classes."""
    from napari_hemo.io.video import write_video

    root = tmp_path_factory.mktemp("wipes")
    for kind in ("finger", "towel"):
        for seed in range(4):
            frames = hemo.simulate.wipe_video(kind, 4, 64, seed=seed).footage.read(0, 4)
            write_video(root / kind / f"{seed}.mp4", frames)
    return root


@pytest.fixture
def viewer(qtbot):
    """A real window, with the plugin found through its installed manifest."""
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    yield viewer
    viewer.close()
    qtbot.wait(20)


@pytest.fixture
def drop(viewer):
    """Drop a file on the window, and pick our reader if napari asks."""

    def answer():
        if dialog := QApplication.activeModalWidget():
            buttons = [
                button
                for button in dialog.findChildren(QRadioButton)
                if "hemo" in button.text().lower()
            ]
            buttons[0].setChecked(True)
            dialog.accept()

    def drop(path):
        mime = QMimeData()
        mime.setUrls([QUrl.fromLocalFile(str(path))])
        event_arguments = (
            Qt.DropAction.CopyAction,
            mime,
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.NoModifier,
        )
        timer = QTimer()
        timer.timeout.connect(answer)
        timer.start(10)
        for event in (
            QDragEnterEvent(QPoint(9, 9), *event_arguments),
            QDropEvent(QPointF(9, 9), *event_arguments),
        ):
            QApplication.sendEvent(viewer.window._qt_viewer, event)
        timer.stop()

    return drop


@pytest.fixture
def open_dock(viewer):
    return lambda name: viewer.window.add_plugin_dock_widget("napari-hemo", name)[1]


@pytest.fixture
def finish(qtbot):
    """Wait for a dock's work to end, and return its status line."""

    def finish(dock):
        qtbot.waitUntil(lambda: not dock.is_busy, timeout=60_000)
        return dock.status.text()

    return finish
