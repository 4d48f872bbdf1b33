"""What a model's coordinates are called, and the sites that group them."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import Array, Arrays, Shape


class Layout:
    """From a name and a site for each coordinate."""

    sites: list[str]
    site_numbers: np.ndarray  # for each coordinate, the place of its site in `sites`

    def __init__(self, names: list[str], sites: Sequence[str]) -> None:
        numbers = {site: i for i, site in enumerate(dict.fromkeys(sites))}
        self._names, self.sites = names, [*numbers]
        self.site_numbers = np.array([numbers[site] for site in sites], int)

    def name(self, coordinate: int) -> str:
        return self._names[coordinate]

    def names(self) -> list[str]:
        return self._names


class ArrayLayout(Layout):
    """Arrays laid end to end, whose entries are named only on request. A mask marks those that are in z."""

    def __init__(self, masks: Mapping[str, np.ndarray]) -> None:
        self._masks = {site: mask for site, mask in masks.items() if mask.any()}
        self.sites, sizes = [*self._masks], [int(mask.sum()) for mask in self._masks.values()]
        self._starts = np.cumsum([0, *sizes])
        self._places = {site: np.flatnonzero(mask) for site, mask in self._masks.items() if not mask.all()}
        self.site_numbers = np.repeat(np.arange(len(sizes)), sizes)

    def name(self, coordinate: int) -> str:
        number = self.site_numbers[coordinate]
        site, place = self.sites[number], coordinate - self._starts[number]
        place = self._places[site][place] if site in self._places else place
        return f"{site}{[int(i) for i in np.unravel_index(place, self._masks[site].shape)] or ''}"

    def names(self) -> list[str]:
        names: list[str] = []
        for site, mask in self._masks.items():
            indices = itertools.product(*(map(str, range(length)) for length in mask.shape))
            used = itertools.compress(indices, mask.ravel().tolist())
            names += (f"{site}[{', '.join(index)}]" if index else site for index in used)
        return names


def joined(sites: Mapping[str, np.ndarray]) -> np.ndarray:
    """Lay each point's sites end to end. The points are along the first axis."""
    return np.hstack([x.reshape(len(x), -1) for x in sites.values()])


def split(flat: Array, shapes: Mapping[str, Shape]) -> Arrays:
    """Cut the last axis, of any framework's array, into sites of these shapes."""
    ends = itertools.accumulate(map(math.prod, shapes.values()), initial=0)
    return {
        site: flat[..., start:end].reshape((*flat.shape[:-1], *shape))
        for (site, shape), (start, end) in zip(shapes.items(), itertools.pairwise(ends), strict=True)
    }
