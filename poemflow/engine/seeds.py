"""Randomness that follows from content, so that every worker draws alike."""

import hashlib

import numpy as np


def seeded_by(content: bytes) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(hashlib.sha256(content).digest()[:16]))
