"""The named data sets: two that scikit-learn bundles, and the eight of Domke (2019)."""

from dataclasses import dataclass

_LIBSVM = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets"
_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_SCALED = "features as LIBSVM scaled them, to [-1, 1]"
_INDICATORS = "0/1 indicator features as LIBSVM coded them"


@dataclass(frozen=True)
class Entry:
    """What is known of a data set without loading it.

    Attributes:
        features: The number of features, not counting an intercept.
        url: Where to download the file, or None for a set that comes with scikit-learn.
        sha256: The hash of the file with LF line ends, if the server's exact bytes are known.
        values_sha256: The hash of the parsed values, if only those are known.
    """

    model: str
    rows: int
    features: int
    target: str
    credit: str
    preparation: str
    url: str | None = None
    sha256: str | None = None
    values_sha256: str | None = None


# fmt: off
CATALOGUE: dict[str, Entry] = {
    "diabetes": Entry(
        "linear", 442, 10, "progression", "Efron, Hastie, Johnstone and Tibshirani 2004, via scikit-learn",
        "features and target standardised",
    ),
    "breast-cancer": Entry(
        "logistic", 569, 30, "diagnosis", "Wolberg, Street and Mangasarian 1995, via scikit-learn",
        "features standardised",
    ),
    "boston": Entry(
        "linear", 506, 13, "medv", "Harrison and Rubinfeld 1978",
        f"{_SCALED}; target unchanged; feature x11 is derived from race",
        f"{_LIBSVM}/regression/housing_scale",
        values_sha256="62789c2aa288a3ce174f8334ce5fcc77ed4b5512245daa68574f3726019959dd",
    ),
    "fires": Entry(
        "linear", 517, 12, "log(1 + area)", "Cortez and Morais 2007, CC BY 4.0",
        "month coded 1 to 12 and day 1 (Monday) to 7, then features standardised; target log(1 + area)",
        f"{_UCI}/forest-fires/forestfires.csv",
        sha256="0d6586a1fa52f55bef48578aef14eb97273f1e9330e1a53423df497a77065253",
    ),
    "cpusmall": Entry(
        "linear", 8192, 12, "usr", "Delve",
        f"{_SCALED}; target unchanged",
        f"{_LIBSVM}/regression/cpusmall_scale",
        values_sha256="94a67f6f19fbc880e50eb9baddba2b453e388ed367c9990403958a3da5b36123",
    ),
    "a1a": Entry(
        "logistic", 1605, 123, "label", "UCI Adult",
        f"{_INDICATORS}, at the full width of 123",
        f"{_LIBSVM}/binary/a1a",
        values_sha256="093ddce0db2283076ab430575a3aed867e0c0946f7a202a06e98d03922fb939b",
    ),
    "ionosphere": Entry(
        "logistic", 351, 34, "label", "Sigillito 1989",
        f"{_SCALED}; the all-zero feature x1 is kept",
        f"{_LIBSVM}/binary/ionosphere_scale",
        values_sha256="a1ec9f5e4b0271b233f4bcfedb24a45cf16d9922661d25bb9d9b61d50a8aaeb8",
    ),
    "australian": Entry(
        "logistic", 690, 14, "label", "UCI Statlog",
        _SCALED,
        f"{_LIBSVM}/binary/australian_scale",
        sha256="86799bcc4dbcd41929a514fa181d1c1a40e01f009dee139d4141a194d7ecd9e3",
    ),
    "sonar": Entry(
        "logistic", 208, 60, "label", "Gorman and Sejnowski",
        _SCALED,
        f"{_LIBSVM}/binary/sonar_scale",
        sha256="037cfd45bb601292b0ecfa6d21ac0ebe61564d85cfe6d4dd61f221b9157174c5",
    ),
    "mushrooms": Entry(
        "logistic", 8124, 112, "label", "Schlimmer 1987",
        f"{_INDICATORS} (rank 84); label 2 is positive",
        f"{_LIBSVM}/binary/mushrooms",
        sha256="f39a4eb628dc61a7d43760815b061c9e497aa728ce1ad8bde57a09ef6043b538",
    ),
}
# fmt: on
