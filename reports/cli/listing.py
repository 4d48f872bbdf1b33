"""gradnoise list"""

from gradnoise.datasets.catalogue import CATALOGUE

from .. import options
from ..studies import BUILT_IN
from .options import Json
from .output import print_json, print_table


def command(as_json: Json = False) -> None:
    """List the data sets, estimators, bases, schemes, backends and studies."""
    names, absent = options.known_names() | {"studies": [*BUILT_IN]}, options.missing_backends()
    if as_json:
        print_json({"version": 1, **names, "missing": absent})
        return
    rows = [
        (name, e.model, f"{e.rows:,} × {e.features}", e.preparation, e.credit)
        for name, e in CATALOGUE.items()
    ]
    print_table(["data set", "model", "size", "preparation", "credit"], rows)
    rows = [(name, str(e.d), f"{e.n:,}", e.about, e.credit) for name, e in options.POSTERIORS.items()]
    print_table(["posterior", "d", "rows", "what it is", "credit"], rows)
    generated = [name for name in names.pop("data") if name not in {*CATALOGUE, *options.POSTERIORS}]
    for kind, values in ({"generated": generated} | names).items():
        print(f"{kind:12}{', '.join(values)}")
    for reason in absent.values():
        print(reason)
