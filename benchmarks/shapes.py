"""The shapes of scores that every accuracy test and speed benchmark runs over.

Each shape turns a signal (standard normal for negatives, shifted up for positives) into scores. Rows are in order of
arrival, so that consecutive slices are the batches of a stream.
"""

import zlib

import numpy as np


def sigmoid(logits):
    return np.exp(-np.logaddexp(0, -logits))


def progress(signal):
    return np.linspace(0, 1, len(signal))


def with_outliers(scores, rng):
    return np.where(rng.random(len(scores)) < 0.001, rng.normal(0, 1e9, len(scores)), scores)


# name: (share of positives, scores from the signal and a random generator)
SHAPES = {
    "balanced": (0.5, lambda z, rng: sigmoid(z - 0.75)),
    "fraud": (0.001, lambda z, rng: sigmoid(1.5 * z - 8)),
    "tiny": (0.05, lambda z, rng: sigmoid(3 * z - 30)),
    "saturated": (0.3, lambda z, rng: sigmoid(6 * z + 25)),
    "overconfident": (0.3, lambda z, rng: sigmoid(20 * (z - 0.75))),
    "logits": (0.1, lambda z, rng: 3 * z - 2),
    "integer scorecard": (0.05, lambda z, rng: np.round(600 + 50 * z)),
    "real scorecard": (0.05, lambda z, rng: 600 + 50 * z),
    "narrow": (0.2, lambda z, rng: 0.5 + 1e-9 * z),
    "narrow with outliers": (0.2, lambda z, rng: with_outliers(0.5 + 1e-9 * z, rng)),
    "rounded": (0.1, lambda z, rng: np.round(sigmoid(z - 1), 4)),
    "half zeros": (0.1, lambda z, rng: np.maximum(z, 0) / 10),
    "float32": (0.1, lambda z, rng: sigmoid(z - 2).astype(np.float32).astype(np.float64)),
    "drifting mean": (0.1, lambda z, rng: sigmoid(z + 6 * progress(z) - 3)),
    "shrinking spread": (0.1, lambda z, rng: 0.3 + z * 0.1 ** (1 + 3 * progress(z))),
    "sorted": (0.1, lambda z, rng: sigmoid(z - 2)),
    "constant": (0.1, lambda z, rng: np.full(len(z), 0.5)),
    "inverted": (0.2, lambda z, rng: sigmoid(-z)),
    "signed zeros": (0.2, lambda z, rng: z * (np.abs(z) > 0.5)),
    "denormal": (0.2, lambda z, rng: z * 1e-315),
    "huge": (0.2, lambda z, rng: np.tanh(z / 2) * 1.79e308),
    "every magnitude": (0.2, lambda z, rng: np.sign(z) * 10 ** np.minimum(100 * np.abs(z) - 300, 300)),
    "adjacent floats": (0.2, lambda z, rng: 1 + np.round(2000 * (z + 9)) * 2.0**-52),
    "clusters": (0.2, lambda z, rng: np.round(4 * z) + 1e-7 * rng.random(len(z))),
    "spikes in noise": (0.2, lambda z, rng: np.where(rng.random(len(z)) < 0.5, np.round(z, 1), z)),
}


def draw(shape, rows, seed=0):
    """Boolean labels, with at least one of each, and float64 scores."""
    share, to_scores = SHAPES[shape]
    rng = np.random.default_rng([seed, zlib.crc32(shape.encode())])
    labels = rng.random(rows) < share
    labels[:2] = True, False
    scores = to_scores(rng.normal(size=rows) + 1.5 * labels, rng)
    order = scores.argsort() if shape == "sorted" else slice(None)
    return labels[order], scores[order]
