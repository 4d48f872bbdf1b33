"""gradnoise list"""

from typing import Any

from .shared import Json, print_json, print_table


def command(as_json: Json = False) -> None:
    """List the data sets, estimators, bases, schemes, backends and studies."""
    from gradnoise.datasets.catalogue import CATALOGUE
    from gradnoise.estimators.backends import BACKENDS, missing
    from gradnoise.estimators.bases import BASE_NAMES
    from gradnoise.estimators.coordinates import COORDINATES
    from gradnoise.estimators.families import FAMILIES
    from gradnoise.estimators.noise import NOISES
    from gradnoise.estimators.rules import ESTIMATORS
    from gradnoise.estimators.sampling import SCHEMES

    from ..config import GENERATED
    from ..studies import BUILT_IN

    names: dict[str, Any] = {
        "data": [*CATALOGUE, *GENERATED],
        "estimators": [*ESTIMATORS],
        "bases": [*BASE_NAMES],
        "families": [*FAMILIES],
        "schemes": [*SCHEMES],
        "noise": [*NOISES],
        "coordinates": [*COORDINATES],
        "backends": [*BACKENDS, "torch-compile"],
        "studies": [*BUILT_IN],
    }
    absent = {name: reason for name in BACKENDS if (reason := missing(name))}
    if as_json:
        print_json({"version": 1, **names, "missing": absent})
        return
    rows = [
        (name, e.model, f"{e.rows:,} × {e.features}", e.preparation, e.credit)
        for name, e in CATALOGUE.items()
    ]
    print_table(["data set", "model", "size", "preparation", "credit"], rows)
    for kind, values in (names | {"data": GENERATED}).items():
        print(f"{'generated' if kind == 'data' else kind:12}{', '.join(values)}")
    for reason in absent.values():
        print(reason)
