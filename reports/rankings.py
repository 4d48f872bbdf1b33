"""Estimators ranked by variance, and by variance × time: the variance left after one second's work."""

import numpy as np
import pandas as pd

from .views import View, short

WHO = ("estimator", "noise")


def is_ranking(view: View) -> bool:
    return view.axis in WHO and len(view.metric("variance")) > 1


def ranking(view: View) -> tuple[pd.DataFrame, list[str]]:
    """The variance rows with `who`, `bias_z`, and the fastest backend's `seconds` and `product`.

    The options that separate one ranking from another come second.
    """
    facets = view.others(*WHO, "backend")
    keys = [*WHO, *facets]
    rows = view.metric("variance").drop_duplicates(keys)
    times = view.metric("gradient_seconds").sort_values("value").drop_duplicates(keys)
    renamed = {"value": "seconds", "se": "seconds_se", "backend": "timed_on"}
    rows = rows.merge(times[[*keys, *renamed]].rename(columns=renamed), on=keys, how="left")
    bias = view.metric("bias_z").set_index("cell").value
    who = [
        short("estimator", e) + ("" if n == "iid" else f" + {n}")
        for e, n in zip(rows.estimator, rows.noise, strict=True)
    ]
    return rows.assign(
        who=who,
        bias_z=rows.cell.map(bias),
        product=rows.value * rows.seconds,
        product_se=np.hypot(rows.se * rows.seconds, rows.value * rows.seconds_se.fillna(0)),
    ), facets
