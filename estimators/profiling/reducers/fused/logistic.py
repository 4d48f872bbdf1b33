"""A block of reparameterization gradients and their sums, a few panels of draws at a time."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from .lanes import ROWS, WIDTH, add_product, add_short_product, sigmoid_of_product, take_sigmoid

PANELS = 128 // WIDTH  # that share one pass over X, C or the sum of the gradients in C
DRAWS = PANELS * WIDTH
STRIP = 1536 // WIDTH  # rows of X whose slopes are held at once: a multiple of ROWS
DIAGONAL, TRIANGULAR, DENSE = range(3)
_LANES_VERSION = hashlib.sha256(Path(__file__).with_name("lanes.py").read_bytes()).hexdigest()[:12]


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function and cache it, under a name that changes whenever lanes.py does.

    Numba notices a change to a function's own file only, and not to the code that it calls.
    A loop over the lanes takes its length from an array: LLVM would unroll one of fixed length, and not
    vectorise it. Sums may be reordered, so that they are vectorised. A NaN or an infinity still shows.
    """
    function.__qualname__ += f"_{_LANES_VERSION}"
    return njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})(function)


@compiled
def _panels(count: int, rows: int) -> np.ndarray:
    """Zeros that begin on a cache line, with room for whole tiles."""
    rows = -(-rows // ROWS) * ROWS
    room = np.zeros(count * rows * WIDTH + 8)
    start = -np.int64(room.ctypes.data // 8) % 8
    return room[start : start + count * rows * WIDTH].reshape(count, rows, WIDTH)


@compiled
def _sample(family: int, m: np.ndarray, C: np.ndarray, u: np.ndarray, z: np.ndarray) -> None:
    d = len(m)
    for panel in range(len(u)):
        for i in range(d):
            location, scale = m[i], C[i] if family == DIAGONAL else 0.0
            for lane in range(z.shape[-1]):
                z[panel, i, lane] = location + scale * u[panel, i, lane]
    if family != DIAGONAL:
        for panel in range(len(u)):
            own, out = u[panel], z[panel]
            for i in range(0, d, ROWS):
                add_product(C, i * d, d, 1, d - i, own, 0, d if family == DENSE else min(i + ROWS, d), out, i)


@compiled
def _on_all_rows(X: np.ndarray, precision: float, z: np.ndarray, g: np.ndarray, slopes: np.ndarray) -> None:
    n, d = X.shape
    for panel in range(len(z)):
        for i in range(d):
            for lane in range(z.shape[-1]):
                g[panel, i, lane] = precision * z[panel, i, lane]
    for start in range(0, n, STRIP):
        rows = min(STRIP, n - start)
        for panel in range(len(z)):
            own, out = z[panel], g[panel]
            for row in range(0, rows, ROWS):
                sigmoid_of_product(X, (start + row) * d, d, 1, rows - row, own, 0, d, slopes, row)
            for i in range(0, d - d % ROWS, ROWS):
                add_product(X, start * d + i, 1, d, d - i, slopes, 0, rows, out, i)
            for i in range(d - d % ROWS, d, 2):
                add_short_product(X, start * d + i, 1, d, d - i, slopes, 0, rows, out, i)


@compiled
def _on_batches(
    X: np.ndarray,
    precision: float,
    rows: np.ndarray,
    weights: np.ndarray,
    z: np.ndarray,
    g: np.ndarray,
    x: np.ndarray,
) -> None:
    """For one panel. `x` has room for a row of X in each lane, and two more rows."""
    n, d = X.shape
    slopes, shares = x[d], x[d + 1]
    for lane in range(len(rows)):
        shares[lane] = precision * weights[lane].sum() / n
    for i in range(d):
        for lane in range(z.shape[-1]):
            g[i, lane] = shares[lane] * z[i, lane]
    for place in range(rows.shape[1]):
        for lane in range(len(rows)):
            row = rows[lane, place]
            for i in range(d):
                x[i, lane] = X[row, i]
        slopes[:] = 0
        for i in range(d):
            for lane in range(z.shape[-1]):
                slopes[lane] += x[i, lane] * z[i, lane]
        take_sigmoid(slopes)
        for lane in range(len(rows)):
            slopes[lane] *= weights[lane, place]
        for i in range(d):
            for lane in range(z.shape[-1]):
                g[i, lane] += slopes[lane] * x[i, lane]


@compiled
def _add_squares(
    family: int,
    u: np.ndarray,
    g: np.ndarray,
    first: np.ndarray,
    sums: np.ndarray,
    norms: np.ndarray,
    reach: np.ndarray,
) -> None:
    """For one panel, whose draws are as many as the `norms`. `reach` is Σ_j P_ij u_j² in each lane."""
    d, count, kept = len(first), len(norms), 0.0 if family == DIAGONAL else 1.0
    reach[:] = 0
    if family == DENSE:
        for i in range(d):
            for lane in range(count):
                reach[lane] += u[i, lane] ** 2
    added = 0.0 if family == DENSE else 1.0
    for i in range(d):
        origin, total, squares, in_row, on_diagonal = first[i], 0.0, 0.0, 0.0, 0.0
        for lane in range(count):
            value, noise = g[i, lane], u[i, lane]
            weight = reach[lane] = kept * reach[lane] + added * noise * noise
            total += value - origin
            squares += (value - origin) ** 2
            in_row += value * value * weight
            on_diagonal += value * noise
            norms[lane] += value * value * (1 + weight)
        sums[0, i] += total
        sums[1, i] += squares
        sums[2, i] += in_row
        sums[3, i] += on_diagonal


@compiled
def _add_outer(family: int, g: np.ndarray, strips: np.ndarray, d: int, count: int, total: np.ndarray) -> None:
    """Here the lanes are WIDTH columns of C, and `strips` has those columns of u."""
    for strip in range(len(strips)):
        own, out = strips[strip], total[strip]
        for i in range(0 if family == DENSE else strip * WIDTH // ROWS * ROWS, d, ROWS):
            for start in range(0, count, WIDTH):
                place = (start // WIDTH * g.shape[1] + i) * WIDTH
                add_product(g, place, WIDTH, 1, d - i, own, start, min(WIDTH, count - start), out, i)


@compiled
def block_sums(
    family: int,
    X: np.ndarray,
    precision: float,
    m: np.ndarray,
    C: np.ndarray,
    noise: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For a flat C, noise (S, d), and batches (S, B) with B = 0 for the full batch.

    It gives the first g; Σ(g − first), Σ(g − first)², the squares in each row of C, and Σ g∘u;
    the mean of P∘guᵀ unless C is diagonal; and each draw's squared norm.
    """
    size, d = noise.shape
    columns = 0 if family == DIAGONAL else -(-d // WIDTH)
    u, z, g = _panels(PANELS, d), _panels(PANELS, d), _panels(PANELS, d)
    strips, total, spare = _panels(columns, DRAWS), _panels(columns, d), _panels(1, max(STRIP, d + 2))[0]
    first, sums, norms = np.zeros(d), np.zeros((4, d)), np.zeros(size)
    for start in range(0, size, DRAWS):
        count = min(DRAWS, size - start)
        used = -(-count // WIDTH)
        for draw in range(count):
            for i in range(d):
                u[draw // WIDTH, i, draw % WIDTH] = noise[start + draw, i]
            for strip in range(columns):
                for lane in range(min(WIDTH, d - strip * WIDTH)):
                    strips[strip, draw, lane] = noise[start + draw, strip * WIDTH + lane]
        _sample(family, m, C, u[:used], z[:used])
        if not rows.shape[1]:
            _on_all_rows(X, precision, z[:used], g, spare)
        for panel in range(used):
            own = slice(start + panel * WIDTH, start + (panel + 1) * WIDTH)
            if rows.shape[1]:
                _on_batches(X, precision, rows[own], weights[own], z[panel], g[panel], spare)
            if not start + panel:
                for i in range(d):
                    first[i] = g[0, i, 0]
            _add_squares(family, u[panel], g[panel], first, sums, norms[own], spare[0])
        _add_outer(family, g, strips, d, count, total)
    mean = np.zeros((d if columns else 0, d))
    for i in range(len(mean)):
        for j in range(d if family == DENSE else i + 1):
            mean[i, j] = total[j // WIDTH, i, j % WIDTH] / size
    return first, sums, mean, norms
