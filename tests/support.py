"""Small problems, and exact moments by enumeration, shared by the tests."""

import itertools
import json
import math
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from gradnoise.datasets import Dataset
from gradnoise.datasets.catalogue import CATALOGUE
from gradnoise.datasets.errors import Unavailable
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.backends.numpy import OPS, NumpyRandom
from gradnoise.estimators.batches import Batch
from gradnoise.estimators.drawing import draw
from gradnoise.estimators.gradients import gradient_function
from gradnoise.estimators.models.likelihoods import regression
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.state import prepared_state
from gradnoise.estimators.variational.bases import BASES, find_base
from gradnoise.estimators.variational.families import DENSE, DIAGONAL, TRIANGULAR, find_family
from gradnoise.estimators.variational.point import Point
from gradnoise.reports.html.figures.style import theme

ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "706ec36cd83f0fdb76ede13006f75f78c895d741"
REFERENCE = json.loads((ROOT / "tests/estimators/reference.json").read_text())
NUMPY = find_backend("numpy")
FAMILIES = {family.name: family for family in (DENSE, TRIANGULAR, DIAGONAL)}  # those with a square C


def dense_point(m, C):
    return Point(DENSE, np.array(m, float), np.array(C, float))


def make_model(kind, X, y, prior_variance=2.0, noise_variance=0.5):
    X = np.array(X, float)
    names = tuple(f"x{i}" for i in range(X.shape[1]))
    data = Dataset("test", X, np.array(y, float), kind, names, "y", "1" if kind == "logistic" else None)
    return regression(data, prior_variance, noise_variance, intercept=False)


def make_setup(model, m, C, estimator="energy", base="gaussian", family="dense", **options):
    """A low-rank family takes its F from C's first columns."""
    family, C = find_family(family), np.array(C, float)
    C = family.pack(OPS, np.hstack([C, C])[:, : family.width(len(m))])
    rule = ESTIMATORS[estimator] if isinstance(estimator, str) else estimator
    return Setup(model, np.array(m, float), C, rule, find_base(base), family, **options)


def reference_setup(name, **options):
    p = REFERENCE["problems"][name]
    model = make_model(p["model"], p["X"], p["y"], p["prior_variance"], p.get("noise_variance", 4.0))
    return make_setup(model, p["m"], p["C"], **options)


def random_setup(kind, n, d, seed=0, **options):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * rng.uniform(0.2, 1.5, size=(n, 1))
    y = rng.normal(size=n) if kind == "linear" else rng.integers(2 if kind == "logistic" else 6, size=n)
    C = 0.5 * np.eye(d) + 0.3 * rng.normal(size=(d, d)) / math.sqrt(d)
    np.fill_diagonal(C, np.abs(np.diag(C)) + 0.1)
    return make_setup(make_model(kind, X, y), 0.5 * rng.normal(size=d), C, **options)


def one_draw(setup, seed=0, count=()):
    tables = setup.sampler.tables if setup.sampler else None
    return draw(setup, OPS, tables, count, NumpyRandom((seed, 0)), NumpyRandom((seed, 1)))


def base_nodes(base, size):
    """Nodes and weights: a Gauss rule, or for a `size` of 3 any three points with the base's four moments."""
    if base.name == "gaussian":
        x, w = np.polynomial.hermite_e.hermegauss(size)
    elif base.name == "uniform":
        x, w = np.polynomial.legendre.leggauss(size)
        x = x * math.sqrt(3)
    elif size > 3 and base.name != "rademacher":
        x, w = _density_nodes(base, size)
    elif base.name == "rademacher":
        x, w = np.array([-1.0, 1.0]), np.ones(2)
    else:
        low, high = sorted(np.roots([1, -base.skew, base.skew**2 - base.kurtosis]))
        x, w = np.array([low, 0, high]), np.array([1 / (low * (low - high)), 0, 1 / (high * (high - low))])
        w[1] = 1 - w.sum()
    return x, w / w.sum()


def _density_nodes(base, size):
    """Gauss–Legendre in arcsinh of the distance from the density's kink, far enough for Student's tails."""
    t, w = np.polynomial.legendre.leggauss(size if base.skew else size // 2)
    reach = math.asinh(400 if base.name.startswith("student") else 40) / 2
    x, w = np.sinh(reach * (t + 1)), w * np.cosh(reach * (t + 1))
    if base.name == "exponential":
        return x - 1, w * np.exp(-x)
    x = np.concatenate([-x, x])
    return x, np.tile(w, 2) * np.exp(base.log_density(OPS, x))


def all_batches(sampler):
    """Every batch, with its probability."""
    if sampler is None:
        return [(None, 1.0)]
    p = 1 / sampler.inverse_probabilities
    if sampler.replace:
        picks = [
            (rows, p[list(rows)].prod()) for rows in itertools.product(range(sampler.n), repeat=sampler.size)
        ]
    else:
        subsets = list(itertools.combinations(range(sampler.n), sampler.size))
        picks = [(rows, 1 / len(subsets)) for rows in subsets]
    return [(Batch(np.array(rows), 1 / (sampler.size * p[list(rows)])), chance) for rows, chance in picks]


def enumerate_moments(setup, size=40, nodes=None):
    """ESN, variance and mean of a built-in estimator with bounds, from a matrix for every node and batch."""
    d, K = setup.model.d, setup.particles
    x, w = nodes or base_nodes(setup.base, size)
    grid = np.array(list(itertools.product(range(len(x)), repeat=K * setup.width)))
    u, weights = x[grid].reshape(-1, K, setup.width), w[grid].prod(1)
    P = setup.family.pattern(d)
    esn, mean = 0.0, 0.0
    for batch, chance in all_batches(setup.sampler):
        g, G = _estimates(setup, u, batch)
        flat = np.column_stack([g.mean(1), (P * G).reshape(len(u), -1)])
        esn += chance * weights @ (flat * flat).sum(1)
        mean = mean + chance * weights @ flat
    return esn, esn - mean @ mean, mean


def _estimates(setup, u, batch):
    """Each particle's part in m, and each estimate's part in C before the mask, from the docs' table."""
    model, name, C, z = setup.model, setup.estimator.name, setup.C, setup.m + u @ setup.C.T

    def gradient(points):
        return model.gradient(model.arrays, points.reshape(-1, model.d), batch).reshape(points.shape)

    def hessian(points):
        rows = Batch(np.arange(model.n), np.ones(model.n)) if batch is None else batch
        return model.hessian(model.arrays, points, Batch(*(np.tile(x, (len(points), 1)) for x in rows)))

    def outer(v):
        return np.einsum("ski,skj->sij", v, u) / setup.particles

    g, inverse = gradient(z), np.linalg.pinv(C) if setup.has_entropy else 0 * C.T
    if name == "stl":
        return g - u @ inverse, outer(g - u @ inverse)
    if name == "taylor":
        HC = hessian(setup.m[None, None])[0] @ C
        return g - u @ HC.T, outer(g - gradient(setup.m) - u @ HC.T) + HC - inverse.T
    return g, (hessian(z) @ C if name == "price" else outer(g)) - inverse.T


def usable_bases(estimator):
    """From what the estimator says that it needs, and not from the refusals, which these cases test."""
    needs = ESTIMATORS[estimator].needs
    return [
        name
        for name, base in BASES.items()
        if not ("entropy" in needs and base.entropy is None)
        and not ("score" in needs and base.slope is None)
        and not ("gaussian" in needs and name != "gaussian")
    ]


def usable(estimator, family, sampling):
    """This family and scheme, or the nearest that the estimator says that it can use."""
    rule = ESTIMATORS[estimator]
    return "diagonal" if "diagonal" in rule.needs else family, "full" if rule.objective else sampling


@contextmanager
def skipped_without_data():
    try:
        yield
    except Unavailable:
        pytest.skip("Its files are not here. GRADNOISE_DATA names their folder.")


def require_first_release():
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", FIRST_RELEASE], capture_output=True).returncode:
        pytest.skip("This copy of the project has no history.")


def colliding_ticks(figure):
    """Pairs of neighbouring tick labels that touch, as they are really drawn."""
    found = []
    with theme():
        renderer = FigureCanvasAgg(figure).get_renderer()
        figure.draw(renderer)
        for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
            low, high = sorted(axis.get_view_interval())
            ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
            labels = [label for place, label in ticks if low <= place <= high and label.get_text()]
            for a, b in itertools.pairwise(labels):
                if angle := math.radians(a.get_rotation()):  # slanted labels are parallel lines of text
                    left, right = (each.get_transform().transform(each.get_position())[0] for each in (a, b))
                    touching = (right - left) * math.sin(angle) < a.get_size() * figure.dpi / 72
                else:
                    touching = a.get_window_extent(renderer).overlaps(b.get_window_extent(renderer))
                if touching:
                    found.append((a.get_text(), b.get_text()))
    return found


def gradient_at(setup, backend, u, batch=None):
    """Return the gradient on given noise u (K, d) and batch, as a vector and a full matrix."""
    with backend.context():
        function = backend.compile(gradient_function(setup, backend))
        state = prepared_state(setup, backend)
        g, G = function(*map(backend.put, (setup.model.arrays, setup.m, setup.packed, u, batch, state)))
        return backend.get(g), setup.family.unpack(OPS, backend.get(G))


PAPER_SETS = tuple(name for name, entry in CATALOGUE.items() if entry.url)
