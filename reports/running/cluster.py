"""Cells on a Dask cluster. They are handed out one at a time, so that a timed cell has its machine alone."""

import logging
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from gradnoise.datasets.errors import InputError, option

from ..progress import note
from . import remote
from .inputs import Input
from .jobs import Assignment, Job, assignments, code_digest
from .process import Message
from .timing import Effort

PATIENCE = 120.0  # seconds without any worker
CONNECT_SECONDS = 15
ATTEMPTS = 3
CHUNK_BYTES = 1 << 24
RESUME = "The finished cells are kept, and the same command resumes."


@dataclass(eq=False)
class Worker:
    address: str
    session: str
    machine: str
    environment: str
    received: set[str] = field(default_factory=set)
    assignment: Assignment | None = None
    future: Any = None


@contextmanager
def connect(workers: int | None, scheduler: str | None) -> Iterator["Cluster"]:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError(
            f"{option('workers')} and {option('scheduler')} need Dask. Install the extra gradnoise[dask]."
        ) from None
    with ExitStack() as stack:
        target: Any = scheduler
        if workers is not None:
            # The cells run in processes of their own, so Dask's workers can be threads of this one.
            local = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=False,
                protocol="tcp://",
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                memory_limit=0,
                silence_logs=logging.ERROR,
            )
            target = stack.enter_context(local)
        try:
            client = Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {scheduler}: {error}. Give it as tcp://HOST:PORT."
            ) from None
        stack.callback(_close_quietly, client)
        cluster = Cluster(client)
        stack.callback(cluster.close)
        cluster.refresh_workers()
        yield cluster


def _close_quietly(client: Any) -> None:
    """A client that is trying to reach a lost scheduler logs a traceback as it closes."""
    logger = logging.getLogger("distributed.client")
    before, logger.disabled = logger.disabled, True
    try:
        client.close()
    finally:
        logger.disabled = before


def next_assignment(
    worker: Worker, workers: list[Worker], waiting: list[Assignment], machine_of_sweep: dict[str, str]
) -> Assignment | None:
    """What an idle worker may start. A sweep's timings are kept on one machine, to be comparable."""
    beside = [other.assignment for other in workers if other.machine == worker.machine and other.assignment]
    if any(job.task.timed for job in beside):
        return None
    if untimed := next((job for job in waiting if not job.task.timed), None):
        return untimed
    machines = {other.machine for other in workers}
    for job in () if beside else waiting:
        chosen = machine_of_sweep.get(job.sweep)
        if chosen == worker.machine or chosen not in machines:
            machine_of_sweep[job.sweep] = worker.machine
            return job
    return None


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client, self.code = client, code_digest()
        self.workers: dict[str, Worker] = {}
        self.lost: list[Assignment] = []
        self.refused: set[str] = set()
        self.finished_cell = threading.Event()
        self.environment = ""  # of the workers that were there at the start

    def refresh_workers(self) -> None:
        """Admit the workers that have joined and forget those that have gone. Wait if there are none."""
        begin, told = time.monotonic(), False
        while True:
            present = self._addresses()
            for worker in [worker for address, worker in self.workers.items() if address not in present]:
                self._drop(worker)
            for address in sorted(present - self.workers.keys() - self.refused):
                try:
                    self._admit(address)
                except OSError:  # it went as it came
                    continue
                except InputError as error:
                    if not self.environment:
                        raise
                    self.refused.add(address)
                    note(f"{error} It gets no cells.")
            if self.workers:
                break
            if time.monotonic() - begin > PATIENCE:
                raise InputError(f"The scheduler has had no workers for {PATIENCE:g} s. Start some. {RESUME}")
            if not told:
                told = True
                note("Waiting for a Dask worker.")
            time.sleep(0.2)
        kinds = sorted({worker.environment for worker in self.workers.values()})
        self.environment = self.environment or " | ".join(kinds)

    def run(
        self, time_limit: float, effort: Effort, jobs: list[Job], report: Callable[[str], None]
    ) -> Iterator[tuple[Job, Message]]:
        """Each job with its reply, as they finish. A lost worker's job goes to another."""
        waiting, machine_of_sweep, losses = (
            assignments(jobs, by_sweep=True),
            dict[str, str](),
            Counter[Assignment](),
        )
        errors: dict[Assignment, str] = {}
        while waiting or self.lost or any(worker.assignment for worker in self.workers.values()):
            self.refresh_workers()
            while self.lost:
                losses[lost := self.lost.pop()] += 1
                if losses[lost] < ATTEMPTS:
                    waiting.insert(0, lost)
                else:
                    reason = f"The worker that ran it was lost {ATTEMPTS} times.{errors.get(lost, '')}"
                    yield from ((job, {"failed": reason}) for job in lost.jobs)
            for worker in list(self.workers.values()):
                if not worker.assignment and (
                    job := next_assignment(worker, [*self.workers.values()], waiting, machine_of_sweep)
                ):
                    waiting.remove(job)
                    self._submit(worker, job, time_limit, effort)
                    report(job.sweep)
            self.finished_cell.wait(1)
            self.finished_cell.clear()
            for worker in list(self.workers.values()):
                if worker.assignment and worker.future.done():
                    try:
                        finished = zip(
                            worker.assignment.jobs, worker.future.result(timeout=CONNECT_SECONDS), strict=True
                        )
                    except Exception as error:
                        errors[worker.assignment] = f" The last error was {error!r}."
                        self._drop(worker)
                        continue
                    worker.assignment = worker.future = None
                    yield from finished

    def close(self) -> None:
        for worker in list(self.workers.values()):
            self._drop(worker)

    def _addresses(self) -> set[str]:
        with suppress(OSError, CancelledError):
            if self.client.status == "running":
                return set(self.client.nthreads())
        raise InputError(f"The connection to the Dask scheduler was lost. {RESUME}")

    def _call(self, address: str, function: Any, *arguments: Any) -> Any:
        return self.client.run(function, *arguments, workers=[address])[address]

    def _admit(self, address: str) -> None:
        session = uuid.uuid4().hex
        try:
            facts = self._call(address, remote.open_session, session)
        except ImportError as error:
            raise InputError(f"The worker {address} needs this version of gradnoise: {error}.") from None
        known = not self.environment or facts["environment"] in self.environment.split(" | ")
        if facts["code"] != self.code or not known:
            self._call(address, remote.close_session, session)
            raise InputError(
                f"The worker {address} has another version of gradnoise or of its libraries. "
                "Install this one there, and restart it."
            )
        self.workers[address] = Worker(address, session, facts["machine"], facts["environment"])

    def _drop(self, worker: Worker) -> None:
        del self.workers[worker.address]
        if worker.assignment:
            self.lost.append(worker.assignment)
        with suppress(Exception):  # the worker or the scheduler may be gone
            if worker.future:
                worker.future.cancel()
            if worker.address in self._addresses():
                self._call(worker.address, remote.close_session, worker.session)

    def _submit(self, worker: Worker, assignment: Assignment, time_limit: float, effort: Effort) -> None:
        worker.assignment = assignment
        try:
            copies = [
                {option: self._send(worker, source) for option, source in job.inputs.items()}
                for job in assignment.jobs
            ]
        except OSError:
            self._drop(worker)
            return
        requests = [job.request() for job in assignment.jobs]
        arguments = worker.session, requests, copies, time_limit, effort
        worker.future = self.client.submit(remote.run_cells, *arguments, workers=[worker.address], pure=False)
        worker.future.add_done_callback(lambda _: self.finished_cell.set())

    def _send(self, worker: Worker, source: Input) -> str:
        """Copy an input to the worker, once, and return its name there."""
        source.check_unchanged()
        for name, path in source.files.items() if source.digest not in worker.received else ():
            relative = PurePosixPath(name)
            if relative.is_absolute() or ".." in relative.parts:
                continue  # a model that names a file outside its folder must find it on the worker
            with path.open("rb") as file:
                while True:
                    chunk = file.read(CHUNK_BYTES)
                    self._call(
                        worker.address, remote.receive, worker.session, f"{source.digest}/{name}", chunk
                    )
                    if len(chunk) < CHUNK_BYTES:
                        break
        worker.received.add(source.digest)
        return f"{source.digest}/{source.name}"
