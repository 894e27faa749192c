"""Charts of results, as Altair charts: `model.plot.scree().save("scree.png")`."""

from typing import Any

import closefit as cf
from closefit.views.charts.components import ComponentCharts
from closefit.views.charts.diagnosis import DiagnosisCharts
from closefit.views.charts.flats import FlatCharts
from closefit.views.charts.line import LineCharts
from closefit.views.charts.neural import LearnerCharts
from closefit.views.charts.regression import RegressionCharts
from closefit.views.charts.relations import RelationCharts

_CHARTS: dict[type, Any] = {
    cf.PCA: ComponentCharts,
    cf.Diagnosis: DiagnosisCharts,
    cf.Flat: FlatCharts,
    cf.Relations: RelationCharts,
    cf.Regression: RegressionCharts,
    cf.StraightLine: LineCharts,
    cf.NeuralPCA: LearnerCharts,
}


def charts_of(result: object) -> Any:
    """The chart methods for a result."""
    if type(result) not in _CHARTS:
        raise AttributeError(f"a {type(result).__name__} has no charts")
    return _CHARTS[type(result)](result)
