"""A job that kills any worker process that takes it, and is slow in the process that started it."""

import multiprocessing
import os
import time

import napari_hemo as hemo


def job(source, directory, progress):
    if multiprocessing.current_process().name.startswith("SpawnProcess"):
        (directory.parent / "died").touch()
        os._exit(9)
    while not (directory.parent / "died").exists():
        time.sleep(0.01)
    raise hemo.HemoError("in the parent")
