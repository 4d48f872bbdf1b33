"""The columns of the one tidy table that every measurement becomes. Pages and the gate read nothing else.

Each row is one number. docs/results.md describes the columns.
"""

from typing import Any

from ..options.config import OPTIONS

Row = dict[str, Any]  # JSON values only
SETTINGS = ("data", *OPTIONS)
TEXT = ("cell", "sweep", "axis", "swept", "task", "outcome", "metric", "name", "side", "of", "status", "note")
PROVENANCE = ("machine", "hardware", "versions", "commit", "date")
COLUMNS = (*TEXT, "value", "se", "low", "high", "samples", "n", "d", *SETTINGS, *PROVENANCE, "objective")
# The values of `name` in a comparison with the peers.
OURS, FLOOR = "gradnoise", "floor"
PEER_LIBRARIES, BASELINES = ("NumPyro", "BlackJAX", "Pyro"), ("plain JAX", "plain PyTorch")
FUSED = "fused by Numba"  # the note on the time of such a profile
NOT_CONVERGED = "not converged"  # the status of a Pareto k̂ for a q that is not known to be the optimum
SVI = "svi"  # the objective of a user's own SVI, whatever its loss
OWN = "own"  # its value of each option that would describe our q
