"""Random bits for dropout masks. Unlike a sequential generator, a hash of a counter vectorises."""

from typing import Any

import numba
import numpy as np


@numba.njit(inline="always")
def hash_counter(counter: Any) -> Any:
    """Map a uint32 to a uniformly distributed uint32."""
    bits = np.uint32(counter * np.uint32(0x9E3779B1))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x85EBCA6B))
    return np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
