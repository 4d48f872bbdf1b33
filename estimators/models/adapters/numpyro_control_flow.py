"""NumPyro's `scan` and `cond` hide their bodies from outer handlers, so this handler follows them in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from numpyro import handlers
from numpyro.contrib.control_flow.cond import cond_wrapper
from numpyro.contrib.control_flow.scan import scan_wrapper
from numpyro.primitives import Messenger

from gradnoise.datasets.errors import InputError

from ...arrays import Array

REVERSED = "gradnoise_reversed"


@dataclass
class Plates:
    """The indices to give to the plate `chosen`, and the plates that a run has met."""

    chosen: str | None = None
    indices: Array | None = None
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)  # rows in all, and in one run
    fixed: dict[str, tuple[int, int]] = field(
        default_factory=dict
    )  # the same, where the model picks the rows


class IntoControlFlow(Messenger):
    """Reaches every plate, keeps a scan's carry in one dtype, and marks the sites of a reversed scan."""

    def __init__(self, function: Callable[..., Any], plates: Plates) -> None:
        super().__init__(function)
        self.plates = plates

    def process_message(self, message: Any) -> None:
        if message["type"] == "plate":
            if message["value"] is not None and len(message["value"]) < message["args"][0]:
                self.plates.fixed[message["name"]] = message["args"][0], len(message["value"])
            elif message["name"] == self.plates.chosen and self.plates.indices is not None:
                message["value"] = self.plates.indices
        elif message["type"] == "control_flow" and message["fn"] is scan_wrapper:
            step, carry, xs, length, reverse = message["args"]
            message["args"] = self._scan_step(step, reverse), _widened(carry), xs, length, reverse
        elif message["type"] == "control_flow" and message["fn"] is cond_wrapper:
            condition, *branches, operand = message["args"]
            message["args"] = condition, *(IntoControlFlow(each, self.plates) for each in branches), operand

    def postprocess_message(self, message: Any) -> None:
        if message["type"] == "plate":
            name, used = message["name"], len(message["value"])
            self.plates.sizes[name] = used if name in self.plates.fixed else message["args"][0], used

    def _scan_step(self, step: Callable[..., Any], reverse: bool) -> Callable[..., Any]:
        def widened_step(carry: Any, x: Any) -> Any:
            marked = handlers.infer_config(config_fn=lambda site: {REVERSED: reverse})
            with marked, handlers.substitute(substitute_fn=_refuse_param):
                carry, y = IntoControlFlow(step, self.plates)(carry, x)
            return _widened(carry), y

        return widened_step


def _refuse_param(site: Any) -> None:
    if site["type"] == "param":
        raise InputError(
            f"The param site {site['name']!r} is inside a scan, where NumPyro's SVI cannot learn it. "
            "Declare it before the scan."
        )


def reordered(site: Any, x: Array) -> Array:
    """A reversed scan reads a site's values in the order of its steps, and traces them in the other order."""
    return x[::-1] if site["infer"].get(REVERSED) and jnp.ndim(x) else x


def _widened(tree: Any) -> Any:
    """A scan refuses a carry that changes dtype, as one that starts from float32 data does in float64."""
    return jax.tree.map(
        lambda x: jnp.asarray(x, float) if jnp.issubdtype(jnp.result_type(x), jnp.floating) else x, tree
    )
