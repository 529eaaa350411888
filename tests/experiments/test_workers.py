import multiprocessing.process
import os
import threading
from types import SimpleNamespace

import pytest

from cgc_sb3.experiments import workers
from cgc_sb3.experiments.job import scratch_prefix


@pytest.mark.parametrize("platform", ["win32", "linux"])
def test_a_worker_cleans_up_and_ends_when_its_parent_does(platform, tmp_path, monkeypatch):
    ended = threading.Event()
    system = SimpleNamespace(getppid=lambda: 7, _exit=lambda status: ended.set())
    handle, parents_end = os.pipe()
    # As joblib starts a worker: with a handle to its parent on Windows, and with none elsewhere.
    parent = multiprocessing.process._ParentProcess("parent", 7, handle if platform == "win32" else None)
    monkeypatch.setattr(multiprocessing.process, "_parent_process", parent)
    monkeypatch.setattr(workers, "os", system)
    monkeypatch.setattr(workers, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    scratch = tmp_path / f"{scratch_prefix()}run"
    scratch.mkdir()

    workers._end_with_parent(7)
    assert not ended.wait(0.3)
    assert scratch.exists()

    os.close(parents_end)
    if platform != "win32":
        system.getppid = lambda: 1
    assert ended.wait(10)
    assert not scratch.exists()
    os.close(handle)
