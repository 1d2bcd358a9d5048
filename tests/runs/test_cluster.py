"""A Dask worker must match the client. Each cluster here listens on the loopback address alone."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from napari_hemo.cli import main

distributed = pytest.importorskip("distributed")

OTHER_VERSION = "import napari_hemo; napari_hemo.__version__ = '0.0.1'"
OTHER_DISK = """
import pathlib
exists = pathlib.Path.exists
pathlib.Path.exists = lambda path: not path.name.startswith(".probe") and exists(path)
"""


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        yield cluster


@pytest.fixture
def start_worker(cluster, tmp_path):
    processes = []

    def start_worker(setup=""):
        (tmp_path / "setup.py").write_text(setup)
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = "dask", "worker", cluster.scheduler_address, "--no-nanny", "--preload", "setup.py"
        processes.append(subprocess.Popen([sys.executable, "-m", *command, *local], cwd=tmp_path))

    yield start_worker
    for process in processes:
        process.kill()
        process.wait()


def segment_on(cluster, path):
    options = "--out", str(path.parent / "out"), "--scheduler", cluster.scheduler_address
    return main(["stains", "segment", str(path), *options])


@pytest.mark.parametrize(
    ("setup", "expected"),
    [(OTHER_VERSION, "version 0.0.1"), (OTHER_DISK, "does not share the output directory")],
)
def test_an_unsuitable_worker_is_refused(
    setup, expected, cluster, start_worker, stain_file, capsys
):
    start_worker(setup)
    cluster.wait_for_workers(1, timeout=60)
    assert segment_on(cluster, stain_file) == 1
    assert expected in capsys.readouterr().err
    assert not list((stain_file.parent / "out").iterdir())


def test_waiting_is_reported_and_a_late_worker_is_checked(
    cluster, start_worker, stain_file, capsys
):
    with ThreadPoolExecutor(1) as pool:
        status = pool.submit(segment_on, cluster, stain_file)
        start_worker(OTHER_VERSION)
        assert status.result(90) == 1
    errors = capsys.readouterr().err
    assert "Waiting for Dask workers" in errors
    assert "version 0.0.1" in errors
