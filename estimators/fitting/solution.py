"""Every way of fitting q ends in a solution, whose status says why the fit stopped."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np

from ..profiling.moments import Estimate
from ..variational.point import Point


class Status(StrEnum):
    """This says why a fit stopped. The first four values are what the JSON of a race calls an `outcome`."""

    CONVERGED = "reached"  # q was shown to be the best of its family, to the tolerance that was asked for
    DIVERGED = "diverged"  # q is not finite, or is further from the optimum than at the start
    STOPPED_SHORT = "slow"  # the fit used all the steps that it was allowed, and q is not yet the best
    OUT_OF_TIME = "cut"  # a deadline came before the fit had used those steps
    OVERFITTED = "overfitted"  # q is the best on the draws that it was fitted to, but not on fresh ones
    UNVERIFIED = "unverified"  # no optimum is known that q could be compared with


@dataclass(frozen=True, eq=False)
class Solution:
    """A solution is the q at which a fit stopped, with its ELBO and the reason for stopping."""

    point: Point = field(repr=False)
    elbo: Estimate
    status: Status
    method: str  # how q was found, in words

    @property
    def converged(self) -> bool:
        """This is true if q was shown to be the best of its family. Even that q may be a poor fit."""
        return self.status is Status.CONVERGED

    @property
    def diverged(self) -> bool:
        return self.status is Status.DIVERGED

    @property
    def m(self) -> np.ndarray:
        return self.point.m

    @property
    def C(self) -> np.ndarray:
        return self.point.C

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The option `at` takes these arrays: m and C, or m and s, or m, s and F."""
        return self.point.arrays
