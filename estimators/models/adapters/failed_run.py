"""The run of a NumPyro or Pyro model that fails at a point, in the form that an examiner takes."""

import numpy as np

from ...arrays import Array, Arrays
from ...backends.backend import Backend
from ...batches import Batch
from ..faults.records import OF_THE_MODEL, Site, program_sites
from .programs import Program, Run


class FailedRun:
    """If the model takes some rows at a time, this is its run on the first such batch that fails at z."""

    def __init__(self, program: Program, backend: Backend, arrays: Arrays, z: np.ndarray) -> None:
        self.program, self.backend, self.arrays = program, backend, arrays
        self.rows = self._failing_rows(z) if program.least_batch < program.n else None

    def sites(self, z: Array) -> list[Site]:
        run = self._run(z)
        densities = {name: x for name, x in run.densities.items() if name not in run.deterministic}
        rows = {} if self.rows is None else {str(self.program.plate): self.rows}
        return program_sites(run.messages, densities, rows, OF_THE_MODEL)

    def log_probs(self, z: Array) -> list[Array]:
        """Return the density of each of the `sites`, or None for one that has none."""
        run = self._run(z)
        return [run.densities.get(message["name"]) for message in run.messages]

    def _run(self, z: Array) -> Run:
        xp = self.backend.xp
        rows = None if self.rows is None else xp.constant(self.rows)
        return self.program.log_joint(self.program.unpack(xp, z), rows, self.arrays.get("parameters"))

    def _failing_rows(self, z: np.ndarray) -> np.ndarray:
        program, backend = self.program, self.backend
        gradient = backend.compile(lambda z, batch: program.gradient_on(backend, self.arrays, z, batch))
        point, batches = backend.put(z[None, None]), program.in_runs(program.n)
        for rows in batches:
            batch = backend.put(Batch(rows[None], np.ones((1, len(rows)))))
            if not np.isfinite(backend.get(gradient(point, batch))).all():
                return rows
        return batches[0]
