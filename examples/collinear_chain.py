"""Least squares is unstable on collinear measurements; regression on learned components is not."""

import numpy as np

import closefit as cf

rng = np.random.default_rng(1)
mixing = rng.normal(size=(3, 12))  # twelve sensors see only three causes
truth = mixing.T @ [1.0, -0.5, 0.25]


def measure(count: int) -> np.ndarray:
    return rng.normal(size=(count, 3)) @ mixing + rng.normal(0, 1e-3, (count, 12))


# Readings without a response are plentiful, and arrive as a stream.
learner = cf.NeuralPCA(3, rule="gha")
for _ in range(50):
    learner.update(measure(100))
components = learner.model()
print(f"learned to about {np.degrees(components.angle_error):.3f}°")

# Calibration samples are few. Three such sets should give the same parameters.
for attempt in range(1, 4):
    X = measure(40)
    y = X @ truth + rng.normal(0, 0.1, 40)
    plain = cf.pcr(X, y, k=None).coefficients
    stable = cf.pcr(X, y, k=None, basis=components).coefficients
    plain_error, stable_error = np.abs([plain - truth, stable - truth]).max(axis=1)
    print(f"set {attempt}: errors: least squares {plain_error:.1f}, components {stable_error:.3f}")
    assert stable_error < 0.05 < 1 < plain_error
