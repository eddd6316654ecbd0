"""Random generators keyed by seed, purpose and item, in place of global state."""

import hashlib

import numpy as np


def generator(*key: int | str) -> np.random.Generator:
    """The same key always gives the same stream, and different keys independent ones."""
    digest = hashlib.sha256("\0".join(map(str, key)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))
