"""Cells on a Dask cluster, all on loopback."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from sweeps import ESTIMATORS, QUADRATICS, gone, variances, wait_for, without_pages  # noqa: F401

from gradnoise.datasets import InputError
from gradnoise.estimators.threads import available_threads
from gradnoise.reports import run
from gradnoise.reports.running import cluster, remote
from gradnoise.reports.running.cluster import Worker, next_assignment
from gradnoise.reports.running.jobs import assignments, make_jobs
from gradnoise.reports.studies.reading import read_study

pytestmark = pytest.mark.slow

pytest.importorskip("distributed")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
MODEL = """
from pathlib import Path
import numpy as np
from gradnoise.estimators import from_numpy
from shape import D

scale = float((Path(__file__).parent / "scale.txt").read_text())
target = from_numpy(lambda z: -scale * (z @ z) / 2, lambda z: -scale * z, d=D)
"""


@pytest.fixture
def servers(tmp_path, monkeypatch):
    """A scheduler's address, and two workers that start in a folder without the user's files."""
    monkeypatch.setenv("SWEEP_SIGNALS", str(tmp_path))
    elsewhere, address = tmp_path / "elsewhere", tmp_path / "scheduler.json"
    elsewhere.mkdir()
    with ExitStack() as stack:

        def start(program, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *arguments]
            process = subprocess.Popen(
                [*command, "--scheduler-file", address],
                cwd=elsewhere,
                env=os.environ | {"TMPDIR": str(elsewhere)},
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        wait_for(lambda: address.exists() and address.read_text().endswith("}"))
        yield json.loads(address.read_text())["address"], workers


@pytest.mark.usefixtures("without_pages")
def test_a_killed_worker_costs_no_cell_and_the_users_files_travel(servers, tmp_path, monkeypatch):
    from distributed import Client

    address, workers = servers
    monkeypatch.chdir(tmp_path)
    files = {"rules.py": ESTIMATORS, "model.py": MODEL, "shape.py": "D = 3", "scale.txt": "2.5"}
    for name, text in (files | {"data.csv": "x,y\n1,2.5\n2,0.5\n3,1.5\n"}).items():
        Path(name).write_text(text)
    study = {
        "data": ["data.csv", "model.py:target"],
        "estimator": ["reparam", "rules.py:waiting"],
        "backend": "numpy",
        "draws": 64,
    }
    serial = run(study | {"measure": "variance", "name": "Study"})
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)
    Path("hold").touch()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, study, "out", scheduler=address)
        try:
            wait_for(lambda: len(list(Path().glob("waiting-*"))) == 2 or running.done())
            (orphan,) = psutil.Process(workers[0].pid).children()
            workers[0].kill()
            wait_for(lambda: gone(orphan))
        finally:
            Path("hold").unlink()
        results = running.result()
    assert set(results.table["outcome"]) == {"ok"}
    assert variances(results) == variances(serial)
    assert len(variances(serial)) == 4
    assert set(results.table["data"]) == set(study["data"])
    timings = results.table[results.table["metric"] == "step_seconds"]
    assert len(timings) == 4
    assert all(timings["machine"] != "")
    assert set(timings["threads"]) == {available_threads()}
    assert not psutil.Process(workers[1].pid).children()


def test_a_worker_with_other_code_is_refused(monkeypatch):
    monkeypatch.setattr(cluster, "code_digest", lambda: "another")
    with pytest.raises(InputError, match="another version of gradnoise"):
        run(QUADRATICS, workers=1)


def test_an_address_that_is_not_one_is_bad_input():
    with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
        run(QUADRATICS, scheduler="carrier-pigeon://127.0.0.1:1")


def test_a_timed_cell_has_its_machine_alone_and_its_sweep_stays_there(tmp_path):
    study = QUADRATICS | {"sweep": [{"name": "a", "measure": ["variance", "time"]}, {"measure": "time"}]}
    waiting, machine_of_sweep, ran = (
        assignments(make_jobs(read_study(study).cells(), tmp_path), by_sweep=True),
        {},
        [],
    )
    workers = [Worker(str(number), "", machine, "") for number, machine in enumerate("AABB")]
    most = 0
    for turn in range(100):
        for worker in workers:
            if not worker.assignment and (job := next_assignment(worker, workers, waiting, machine_of_sweep)):
                waiting.remove(job)
                worker.assignment = job
                ran.append((job, worker.machine))
        for machine in "AB":
            busy = [
                worker.assignment for worker in workers if worker.machine == machine and worker.assignment
            ]
            assert len(busy) == 1 or not any(job.task.timed for job in busy)
            most = max(most, len(busy))
        workers[turn % 4].assignment = None
    assert len(ran) == 5  # three variances, and each sweep's timings
    assert most == 2
    places = {(job.sweep, machine) for job, machine in ran if job.task.timed}
    assert len(places) == len({machine for _, machine in places}) == 2


@pytest.mark.parametrize(("timed", "others_may_start"), [(True, False), (False, True)])
def test_another_runs_cell_waits_for_a_timed_one(tmp_path, monkeypatch, timed, others_may_start):
    fcntl = pytest.importorskip("fcntl")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    flock = fcntl.flock
    monkeypatch.setattr(fcntl, "flock", lambda file, kind: flock(file, kind | fcntl.LOCK_NB))

    def may_start(alone):
        try:
            with remote.machine_lock(alone):
                return True
        except BlockingIOError:
            return False

    with remote.machine_lock(alone=timed):
        assert (may_start(alone=False), may_start(alone=True)) == (others_may_start, False)
    assert may_start(alone=True)
