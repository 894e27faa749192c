"""Charts of diagnoses, relations, regressions and learners."""

from collections.abc import Sequence

import altair as alt
import numpy as np
from numpy.typing import ArrayLike

import closefit as cf
from closefit.errors import ClosefitError
from closefit.methods.line.points import points
from closefit.methods.regression.problem import pose
from closefit.sources import Block, open_source
from closefit.sources.arrays import ArraySource
from closefit.types import Data, Floats
from closefit.views.charts.sample import Sample, sample
from closefit.views.charts.style import (
    BLUE,
    GREY,
    RED,
    SIZE,
    Chart,
    axes,
    captions,
    chart,
    dots,
    equal_axes,
    finished,
    rule,
    short,
    tips,
)
from closefit.views.summaries.relations import equation


def distance_chart(drawn: Sample, names: Sequence[str], t2_limit: float, q_limit: float) -> Chart:
    """T² against Q, from a sample whose figures are each row's excess, T² and Q."""
    excess, t2, q = drawn.figures[:, :3].T
    tops = [
        1.15 * max(values.max(), limit if np.isfinite(limit) else 0) or 1.0
        for values, limit in [(t2, t2_limit), (q, q_limit)]
    ]
    layer = chart(x=t2, y=q, name=names, verdict=np.where(excess > 1, "odd", "ordinary"))
    verdicts = ["ordinary", "odd"]
    marks = dots(layer, len(q)).encode(
        **axes(
            "T²: distance within the components",
            "Q: distance from the components",
            [[0, top] for top in tops],
        ),
        color=alt.Color(
            "verdict:N", title=None, scale=alt.Scale(domain=verdicts, range=[BLUE, RED])
        ),
        shape=alt.Shape(
            "verdict:N", title=None, scale=alt.Scale(domain=verdicts, range=["circle", "diamond"])
        ),
        tooltip=tips(name="Row", x="T²", y="Q"),
    )
    odd = [i for i in drawn.extremes(8) if excess[i] > 1]
    layers = [marks, rule(y=q_limit), *[rule(x=t2_limit)] * bool(np.isfinite(t2_limit))]
    layers += [captions(t2, q, names, odd, [tops[0] / SIZE, tops[1] / 280])] if odd else []
    return finished(layers, "Odd rows", [f"{drawn.beyond:,} beyond a dashed limit", drawn.note])


class DiagnosisCharts:
    """`Diagnosis.plot`."""

    def __init__(self, diagnosis: cf.Diagnosis) -> None:
        self.diagnosis = diagnosis

    def __call__(self, labels: Data = None) -> Chart:
        """T² against Q, with their limits."""
        found = self.diagnosis
        source = ArraySource(np.column_stack([found.excess, found.t2, found.q]))
        drawn = sample(source, Block.floats)
        return distance_chart(drawn, drawn.names(source, labels), found.t2_limit, found.q_limit)


class RelationCharts:
    """`Relations.plot`."""

    def __init__(self, relations: cf.Relations) -> None:
        self.relations = relations

    def __call__(self) -> Chart:
        """Each relation's tightness, and that of the nearest miss, against the tolerance."""
        found, shown = self.relations, self.relations[:30]
        names = [f"{i}. {short(r.target)}" for i, r in enumerate(shown, 1)] + ["nearest other"]
        layer = chart(
            x=np.array([*(r.tightness for r in shown), found.nearest]),
            target=names,
            name=[*(short(equation(r), 200) for r in shown), "not a relation"],
            fill=[BLUE] * len(shown) + [GREY],
        )
        marks = layer.mark_point(filled=True, size=70, opacity=1).encode(
            x=alt.X("x:Q", title="Tightness, in standard deviations", axis=alt.Axis(tickCount=6)),
            y=alt.Y("target:N", title=None, sort=None, axis=alt.Axis(grid=True)),
            color=alt.Color("fill:N", scale=None),
            tooltip=tips(name="Equation", x="Tightness"),
        )
        return finished(
            [marks, rule(x=found.tolerance)],
            "How well each equation holds",
            ["Dashed: the tolerance"],
            SIZE - 60,
            40 + 22 * len(names),
        )


class RegressionCharts:
    """`Regression.plot`. `response` picks one of several, counting from 0."""

    def __init__(self, model: cf.Regression) -> None:
        self.model = model

    def __call__(self, X: Data, y: Data = None) -> Chart:
        return self.predicted(X, y)

    def validation(self, response: int = 0) -> Chart:
        """The cross-validated error by the number of components."""
        model = self.model
        if model.cv_rmse is None:
            raise ClosefitError('this model was not cross-validated. Fit it with k="auto".')
        errors = model.cv_rmse.reshape(len(model.cv_rmse), -1)[: max(4 * model.k, 20) + 1, response]
        position = {
            "x": alt.X(
                "x:Q",
                title="Components",
                axis=alt.Axis(tickMinStep=1, format="d", tickCount=min(len(errors) - 1, 10)),
            ),
            "y": alt.Y(
                "y:Q",
                title=f"RMS error in {short(model.responses[response])}",
                axis=alt.Axis(tickCount=6),
            ),
        }
        curve = chart(x=np.arange(len(errors)), y=errors)
        layers = [
            curve.mark_line(color=BLUE).encode(**position),
            dots(curve, 200, opacity=1).encode(**position, tooltip=tips(x="Components", y="Error")),
            chart(x=[model.k], y=[errors[model.k]])
            .mark_point(color=RED, size=160)
            .encode(**position),
        ]
        return finished(layers, "Cross-validation", [f"Ringed: the choice of {model.k}"])

    def predicted(self, X: Data, y: Data = None, response: int = 0) -> Chart:
        """Predicted against measured. Without `y`, X has the response too."""
        model, source, width = self.model, open_source(X), len(self.model.columns)
        columns = model.columns if set(model.columns) <= set(source.columns) else None
        problem = pose(
            source, list(model.responses) if y is None else y, columns, None, None, "drop", True
        )

        def figures(block: Block) -> Floats:
            fitted = model.prediction_of(block.select(slice(width))).reshape(len(block), -1)[
                :, response
            ]
            measured = block.floats()[:, width + response]
            return np.column_stack([np.abs(fitted - measured), measured, fitted])

        drawn, name = sample(problem.source, figures), short(model.responses[response])
        both = drawn.figures[:, 1:].ravel()
        domains, side, _ = equal_axes(both, both)
        layer = chart(x=drawn.figures[:, 1], y=drawn.figures[:, 2], name=drawn.names(source))
        layers = [
            chart(x=domains[0], y=domains[1])
            .mark_line(color=GREY, strokeWidth=1)
            .encode(**axes(f"Measured {name}", f"Predicted {name}", domains)),
            dots(layer, len(drawn.positions)).encode(
                x="x:Q", y="y:Q", tooltip=tips(name="Row", x="Measured", y="Predicted")
            ),
        ]
        return finished(layers, "Predicted against measured", [drawn.note], side - 60, side - 60)


class LineCharts:
    """`StraightLine.plot`."""

    def __init__(self, line: cf.StraightLine) -> None:
        self.line = line

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Chart:
        """The points, the line and a band of two standard errors."""
        line, source = self.line, ArraySource(points(2, x=x, y=y).values.T)
        drawn = sample(
            source,
            lambda b: np.column_stack(
                [np.abs(b.values[:, 1] - line.predict(b.values[:, 0])), b.values]
            ),
        )
        xs, ys = drawn.figures[:, 1:].T
        along = np.linspace(xs.min(), xs.max(), 60)
        fitted, half = line.predict(along), 2 * line.predict_error(along)
        layers = [
            chart(x=along, y=fitted - half, top=fitted + half)
            .mark_area(color=RED, opacity=0.15)
            .encode(**axes(line.columns[0], line.response), y2="top:Q"),
            chart(x=along, y=fitted).mark_line(color=RED).encode(x="x:Q", y="y:Q"),
            dots(chart(x=xs, y=ys), len(xs)).encode(x="x:Q", y="y:Q", tooltip=tips(x="x", y="y")),
        ]
        return finished(
            layers,
            f"{line.method.title()} line",
            ["Band: two standard errors of the line", drawn.note],
        )


class LearnerCharts:
    """`NeuralPCA.plot`."""

    def __init__(self, learner: cf.NeuralPCA) -> None:
        self.learner = learner

    def __call__(self) -> Chart:
        """The learning curve: how far the components were still turning, by the rows seen."""
        rows, captured, error = self.learner.curve.T
        if not len(rows):
            raise ClosefitError("there is no learning curve yet. Give the learner more rows.")
        layer = chart(x=rows, y=np.maximum(np.degrees(error), 1e-4), captured=captured)
        position = {
            "x": alt.X(
                "x:Q",
                title="Rows seen",
                scale=alt.Scale(type="log", nice=False),
                axis=alt.Axis(tickCount=4),
            ),
            "y": alt.Y(
                "y:Q",
                title="Estimated error, in degrees",
                scale=alt.Scale(type="log"),
                axis=alt.Axis(tickCount=4),
            ),
        }
        layers = [
            layer.mark_line(color=BLUE).encode(**position),
            dots(layer, 200, opacity=1).encode(
                **position, tooltip=tips(x="Rows", y="Degrees", captured="Share captured")
            ),
            rule(y=float(np.degrees(self.learner.tolerance))),
        ]
        return finished(layers, "Learning curve", ["Dashed: the tolerance"])
