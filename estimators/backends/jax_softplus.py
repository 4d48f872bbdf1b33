"""A softplus with a cheap derivative. In few dimensions, that shows in a logistic gradient's cost."""

import math

import jax
import jax.numpy as jnp

from ..arrays import Array

LN2_HEAD, LN2_TAIL = 0.693145751953125, 1.4286068203094173e-6  # the head's small multiples are exact


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """JAX's own derivative costs two exponentials and a logarithm."""
    return jnp.logaddexp(x, 0.0)


@jax.custom_jvp
def sigmoid(x: Array) -> Array:
    """1/(1 + e⁻ˣ) to rounding error, with one division.

    e⁻ˣ = 2ᵏeʳ with |r| ≤ ½ log 2, where eʳ is its Padé approximant (even + odd)/(even − odd) of order 6.
    """
    if x.dtype != jnp.float64:
        return jax.lax.logistic(x)
    y = jnp.clip(-x, -700.0, 700.0)
    k = jnp.round(y * (1 / math.log(2)))
    r = y - k * LN2_HEAD - k * LN2_TAIL
    s = r * r
    even, odd = 1 + s * (5 / 44 + s * (1 / 792 + s / 665280)), r * (1 / 2 + s * (1 / 66 + s / 15840))
    # Adding 2⁵² leaves k's biased exponent in the lowest bits, and the shift makes it 2ᵏ.
    bits = jax.lax.bitcast_convert_type(k + (2.0**52 + 1023), jnp.int64) << 52
    return (even - odd) / (even - odd + jax.lax.bitcast_convert_type(bits, jnp.float64) * (even + odd))


softplus.defjvps(lambda tangent, value, x: tangent * sigmoid(x))
sigmoid.defjvps(lambda tangent, value, x: tangent * (value * (1 - value)))
