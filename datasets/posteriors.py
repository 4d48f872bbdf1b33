"""The data of the built-in posteriors. Most are posteriordb's (Magnusson et al., BSD-3), with its draws."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from .download import fetch
from .errors import InputError
from .limits import check_size

_POSTERIORDB = (
    "https://raw.githubusercontent.com/stan-dev/posteriordb/28f8d3d6e975315f42aa274a8399f21e07a43b30/"
    "posterior_database"
)
MOST_GROUPS = 8000
GROUP_FEATURES = 3
Arrays = dict[str, np.ndarray]

# Rubin (1981): each school's estimated effect of coaching, and its standard error.
EIGHT_SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "sigma": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}


@dataclass(frozen=True)
class Files:
    """A posterior's two files in posteriordb, by its names for the data and the model, with their hashes."""

    data: str
    model: str
    data_sha256: str
    draws_sha256: str

    def load_data(self, mirror: str = _POSTERIORDB) -> Arrays:
        """Raises `Unavailable` if the file is neither on this machine nor can be downloaded."""
        content = self._read(f"{mirror}/data/data/{self.data}.json.zip", self.data_sha256)
        return {name: np.array(values, dtype=float) for name, values in content.items()}

    def load_draws(self, mirror: str = _POSTERIORDB) -> Arrays:
        """10,000 nearly independent draws from long runs of MCMC, by site, on the constrained scale."""
        url = f"{mirror}/reference_posteriors/draws/draws/{self.data}-{self.model}.json.zip"
        chains = self._read(url, self.draws_sha256)
        columns = {name: np.concatenate([chain[name] for chain in chains]) for name in chains[0]}
        sites = dict.fromkeys(name.partition("[")[0] for name in columns)
        return {
            site: columns[site]
            if site in columns
            else np.column_stack([column for name, column in columns.items() if name.startswith(f"{site}[")])
            for site in sites
        }

    def _read(self, url: str, sha256: str) -> Any:
        content = fetch(
            self.data, url, lambda content: hashlib.sha256(content).hexdigest() == sha256, "posteriordb"
        )
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return json.loads(archive.read(archive.namelist()[0]))


# fmt: off
FILES = {
    "eight_schools": Files(
        "eight_schools", "eight_schools_noncentered",
        "8e37cc01fe05b0e1779255e9bd386261f3d61daf7f75f02f72f38cdc9750531c",
        "0858641e630c877103dba2b78beaf6bc1f39435fc43d2894c4dff5d609c7a264",
    ),
    "arK": Files(
        "arK", "arK",
        "6f2acbacb04655927bfc9173c42e51fc330bf08c6184242a62b7e39c22abe410",
        "7ddb947e6c1ac5380f9c1e1fa101833a1236ef03de30f2cf5ece7b5b71841530",
    ),
    "garch": Files(
        "garch", "garch11",
        "056100504a96a72ee6be6af80228d26189dea7343a30df6ecfefac70cc9b3957",
        "5a56df72455394fec4bca2b8186432be76c8b8ecabfa43eff15bf19308edbf18",
    ),
    "gp_pois_regr": Files(
        "gp_pois_regr", "gp_pois_regr",
        "9aaaa9d5694b74e2aefa6d0bd2f0a48637fcb4d455a74b33985e58154f285da9",
        "0e8b39f525d6723ac6b0972fcf27d54185893825174ed8e7eec468d25fa8b7e8",
    ),
    "low_dim_gauss_mix": Files(
        "low_dim_gauss_mix", "low_dim_gauss_mix",
        "9b5ea284321417a7816b0426a0c96788a6824e6ceb4ec4ecd89493779720b8f9",
        "422de750b20aef29c7b86f6bfa88dd9759050b6ffeb3588c004d6a4861c1e776",
    ),
    "earnings": Files(
        "earnings", "earn_height",
        "06a67aa61a99d59aee057486dae51ffad6b4f887e7f8f17733739cf893af312f",
        "d70aad60517d530938f24d6841db87ce66ac1448e9f8d9a5bb5621edf53a4ced",
    ),
}
# fmt: on


def grouped_data(rows: int, groups: int, seed: int = 0) -> Arrays:
    """Rows dealt out to the groups in turn, with standard normal features and noise.

    The groups' intercepts are N(1, 0.5), and the three slopes are 1, −0.5 and 0.25.
    """
    if groups > MOST_GROUPS:
        raise InputError(f"The limit on groups is {MOST_GROUPS:,}, and {groups:,} is past it.")
    check_size(rows, GROUP_FEATURES, "The hierarchical set")
    for_groups, for_rows = np.random.default_rng(seed).spawn(2)
    X, group = for_rows.standard_normal((rows, GROUP_FEATURES)), np.arange(rows) % groups
    means = for_groups.normal(1, 0.5, groups)[group] + X @ [1, -0.5, 0.25]
    return {"X": X, "y": for_rows.normal(means), "group": group}
