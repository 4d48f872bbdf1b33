"""When data stays sparse, and that it is read as the same numbers in a table are."""

import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse
import sklearn.datasets
from numpy.testing import assert_array_equal

from gradnoise.datasets import Dataset, InputError, InputWarning, load
from gradnoise.datasets.loading import load_with
from gradnoise.datasets.readers import libsvm
from gradnoise.datasets.sparse import sparse_pays
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.problems import read_data

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")


def test_the_rule():
    assert sparse_pays(100, 513, 2565)
    assert not sparse_pays(100, 513, 2566)
    assert not sparse_pays(100, 512, 1)


def outcome(stays_sparse, source, y, options, renamed):
    """All that a caller sees. The words in `renamed` are replaced, since they depend on the source."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            data = load_with(lambda *size: stays_sparse, source, y, **options)
        except InputError as error:
            seen = [str(error)]
        else:
            X = data.X.toarray() if scipy.sparse.issparse(data.X) else data.X
            seen = [X.tolist(), data.y.tolist(), data.features, data.describe()]
    text = repr([*seen, *(str(warning.message) for warning in caught)])
    for old, new in renamed.items():
        text = text.replace(old, new)
    return text


def random_case(rng):
    rows, width = rng.integers(2, 9), rng.integers(2, 10)
    X = rng.integers(-2, 3, (rows, width)) * (rng.random((rows, width)) < 0.6) * 1.0
    for value in (0, 3, 1000, np.nan):
        if rng.random() < 0.2:
            X[:, rng.integers(width)] = value
    for value, cells in ((np.nan, 1), (np.nan, 3), (-np.inf, 2)):
        if rng.random() < 0.15:
            X[rng.integers(rows, size=cells), rng.integers(width, size=cells)] = value
    if rng.random() < 0.1:
        X[rng.integers(rows)] = np.nan
    labels = [["-1", "1"], ["no", "yes"], ["0", "1", "2.5", "nan"], ["a", "b", "c"]][rng.integers(4)]
    keys = [0, 1, -1, "x1", "X2", "x7", 8]
    options = {
        "target": keys[rng.integers(len(keys))] if rng.random() < 0.4 else None,
        "model": [None, None, None, "linear", "logistic", "poisson"][rng.integers(6)],
        "drop": [keys[k] for k in rng.integers(len(keys), size=rng.choice([0, 0, 1, 2]))],
        "standardize": rng.random() < 0.2,
    }
    return X, rng.choice(labels, rows), options


def test_every_form_of_a_matrix_is_read_as_its_cells_are(tmp_path, monkeypatch):
    """An array of objects is read column by column, as a table is, and so is the reference."""
    monkeypatch.setattr(libsvm, "_BLOCK_ROWS", 3)
    rng, path, references = np.random.default_rng(0), tmp_path / "array", []
    for _ in range(120):
        X, y, options = random_case(rng)
        given = y if options["target"] is None else None
        reference = outcome(False, X.astype(object), given, options, {})
        assert outcome(False, X, given, options, {}) == reference
        for stays_sparse in (False, True):
            assert outcome(stays_sparse, scipy.sparse.coo_matrix(X), given, options, {}) == reference
        references.append(reference)

        last = X.shape[1] - 1  # It is written even where it is zero, since it sets the width.
        pairs = (" ".join(f"{j + 1}:{x}" for j, x in enumerate(row) if x or j == last) for row in X)
        path.write_text("".join(f"{label} {row}\n" for label, row in zip(y, pairs, strict=True)))
        places = {f"row {row} (from 0)": f"line {row + 1}" for row in range(len(X))}
        cells = np.column_stack([X.astype(object), y])
        reference = outcome(False, cells, None, options, {f"x{last + 1}": "label", **places})
        if "Unknown column" not in reference and f"x{last + 1}" not in str(options).lower():
            for stays_sparse in (False, True):
                assert outcome(stays_sparse, path, None, options, {}) == reference
            references.append(reference)
    for event in (
        "dropped 1 row",
        "is empty",
        "infinite",
        "every row has",
        "…)",
        "dominate",
        "label=",
        "at line",
    ):
        assert any(event in reference for reference in references), event


@pytest.mark.parametrize(
    ("width", "filled", "public", "internal"),
    [
        (512, 1, False, False),
        (513, 1, False, True),
        (8192, 1, False, True),
        (8193, 1, True, True),
        (1000, 50, False, True),
        (1000, 51, False, False),
        (9000, 900, True, False),
    ],
)
def test_which_form_comes_back(tmp_path, width, filled, public, internal):
    X, y = np.zeros((2, width)), [0, 1]
    X[:, -filled:] = [[1], [2]]
    matrix = scipy.sparse.csr_array(X)
    sklearn.datasets.dump_svmlight_file(X, y, str(tmp_path / "data"), zero_based=False)
    dataset = Dataset("mine", matrix, y, "logistic", tuple(f"f{j}" for j in range(width)), "y")
    for source, target in ((matrix, y), (tmp_path / "data", None), (dataset, None)):
        for data, sparse in (
            (load(source, target), public),
            (read_data(source, target, Config("unused")), internal),
        ):
            assert type(data.X) is (scipy.sparse.csr_array if sparse else np.ndarray)
            assert_array_equal(data.X.toarray() if sparse else data.X, X)


def test_the_callers_matrix_is_not_shared():
    mine = scipy.sparse.eye_array(2, 9000, format="csr")
    assert not np.shares_memory(load(mine, [0, 1]).X.data, mine.data)


def test_options_apply_to_a_sparse_dataset():
    whole = load(scipy.sparse.eye_array(12, 9000), np.arange(12), model="poisson")
    assert load(whole) is whole
    other = load(whole, target="x1", drop=[0])
    assert (other.model, other.y.nonzero()[0].tolist(), other.features[-1]) == ("logistic", [1], "y")
    assert_array_equal(other.X.toarray(), np.column_stack([np.eye(12, 9000)[:, 2:], np.arange(12)]))


def test_no_dense_copy_is_made(read, tmp_path):
    read("1 1:1\n-1 2:1\n")  # so that the reader's imports are not counted
    (tmp_path / "data").write_text("1 1:1 5000:2\n-1 7:1\n" * 1000 + "1 3:nan\n")
    tracemalloc.start()
    try:
        with pytest.warns(InputWarning, match="dropped 1 row .* line 2001"):
            data = read_data(tmp_path / "data", None, Config("unused", drop=("x1",)))
        assert tracemalloc.get_traced_memory()[1] < 8e6  # A dense X takes 80 MB.
    finally:
        tracemalloc.stop()
    assert (data.X.shape, data.X.nnz) == ((2000, 4999), 3000)


def test_standardising_is_dense_or_refused(read):
    wide = read("1 9000:1\n-1 9000:3\n", standardize=True)
    assert (type(wide.X), wide.X[:, -1].tolist()) == (np.ndarray, [-1, 1])
    text = "1 8000:1\n-1 1:1\n" * 20_000
    assert read(text).X.nnz == 40_000
    with pytest.raises(InputError, match=r"centring makes .* 40,000 rows × 8,000 .* Leave out standardize"):
        read(text, standardize=True)


def test_complex_numbers_are_refused():
    with pytest.raises(InputError, match="sparse matrix of complex128"):
        load(scipy.sparse.csr_array([[1j, 0], [2, 1]]))


def test_a_dense_array_may_be_wider_than_a_table(tmp_path):
    X, y = np.random.default_rng(0).integers(1, 9, (3, 9000)), [0, 1, 1]
    np.savez(tmp_path / "t.npz", X=X, y=y)
    np.save(tmp_path / "t.npy", np.column_stack([X, y]))
    for data in (load(X, y), load(tmp_path / "t.npz"), load(tmp_path / "t.npy")):
        assert_array_equal(data.X, X)
