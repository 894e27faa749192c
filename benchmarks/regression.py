"""Relations, and regression with cross-validation."""

import numpy as np

import closefit as cf
from benchmarks.data import cloud
from benchmarks.harness import Row, row


@row("20 relations in 1M × 200")
def relations() -> Row:
    rng = np.random.default_rng(0)
    data = rng.standard_normal((1_000_000, 200))
    for j in range(180, 200):
        data[:, j] = 0.01 * data[:, j] + data[:, rng.choice(60, 3, replace=False)] @ rng.uniform(
            1, 2, 3
        )

    def judge(found: object) -> str:
        if not isinstance(found, cf.Relations):
            return ""
        return f"{sum(len(r.coefficients) == 3 for r in found)} of {len(found)} with 3 terms"

    tools = {"closefit": lambda: cf.relations(data), "closefit's pca": lambda: cf.pca(data)}
    return Row(tools, ["closefit's pca"], 0.33, judge, repeats=3)


@row("Choosing among 20 components, 100k × 100")
def cross_validation() -> Row:
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    X = cloud(100_000, np.geomspace(10, 0.01, 100))
    y = cf.pca(X, 8).transform(X).sum(axis=1) + np.random.default_rng(1).standard_normal(len(X))
    search = GridSearchCV(
        make_pipeline(PCA(), LinearRegression()), {"pca__n_components": range(1, 21)}, cv=10
    )
    tools = {
        "closefit": lambda: cf.pcr(X, y, max_k=20).k,
        "GridSearchCV": lambda: search.fit(X, y).best_params_["pca__n_components"],
    }
    return Row(tools, ["GridSearchCV"], 50, lambda k: f"k = {k} (8 planted)", slow=["GridSearchCV"])
