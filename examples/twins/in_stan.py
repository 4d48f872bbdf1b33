"""This is the model of in_numpyro.py, in Stan. The interpreter stanli runs it, so no compiler is needed.

To time Stan itself, make the model with `bridgestan.StanModel(program, data)` instead.
"""

from pathlib import Path

import stanli
from houses import COUNTIES, HOUSES, county, floor, reading

program = Path(__file__).parent / "houses.stan"
data = {"J": COUNTIES, "N": HOUSES, "county": county + 1, "x": floor, "reading": reading}
model = stanli.bridgestan_model(program, data=data)
