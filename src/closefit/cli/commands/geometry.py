"""`closefit fit`, `closefit planes` and `closefit normals`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, cast

import numpy as np
from cyclopts import Group, Parameter

import closefit as cf
from closefit.arguments import not_both
from closefit.display import Grid, number
from closefit.display.json import as_json
from closefit.errors import ClosefitError, counted, refusing
from closefit.files.options import split_lists
from closefit.files.paths import check_point_paths
from closefit.inputs import open_rows, open_source
from closefit.methods.geometry.blunders import blunder
from closefit.methods.geometry.planes.result import Feature
from closefit.methods.geometry.shape import Shape
from closefit.methods.geometry.views.summary import form_sentences
from closefit.sources import Source, choose
from closefit.types import Data
from ..flags import Choice, Files, Missing, Names, Out, Output, Sigma, Weights, column_or_number
from ..reading import Reading
from ..terminal import note

Point = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
Axes = Annotated[str | None, Parameter(help="What the columns are, as in NEU: north, east, up.")]


@Parameter(name="*", group=Group("Form", sort_key=-1))
@dataclass(frozen=True, kw_only=True)
class Form:
    """How the points are judged.

    Attributes:
        zone: Also find the minimum zone by ISO 1101, such as flatness or roundness.
        parallel_to: Hold a plane's zone parallel to this saved fit.
        perpendicular_to: Hold it square to this saved fit.
        deviations: Write each point with its deviation: .las, .laz, .ply, .csv or .parquet.
        tolerance: Fail, with exit 1, if a point deviates by more than plus or minus this, or if a
            zone is wider.
    """

    zone: bool = False
    parallel_to: str | None = None
    perpendicular_to: str | None = None
    deviations: str | None = None
    tolerance: float | None = None

    @property
    def datums(self) -> dict[str, str]:
        return {flag: path for flag, path in vars(self).items() if flag.endswith("_to") and path}

    def of(self, table: Data, shape: Shape, weights: Weights) -> dict[str, Any]:
        """The figures of a fit to this table."""
        rows = _columns_of(table, shape, weights)
        points = open_rows(
            rows, shape.columns, weights=weights if shape.inliers is None else shape.inliers
        )
        figures: dict[str, Any] = {"peak_to_valley": shape.peak_to_valley(points), "zone": None}
        if self.zone or self.datums:
            datums = {flag: cf.load(path) for flag, path in self.datums.items()}
            if shape.kind == "point":
                raise ClosefitError("a point has no minimum zone. Fit a line or a plane.")
            figures["zone"] = cf.minimum_zone(
                points, shape=shape.kind, columns=shape.columns, direction=shape._nominal, **datums
            )
        figures["minimum_zone"] = figures["zone"] and figures["zone"].width
        if self.tolerance is not None:
            weighted = open_rows(rows, shape.columns, weights=weights)
            beyond = shape._count_beyond(weighted, self.tolerance)
            passes = not beyond and (figures["minimum_zone"] or 0) <= self.tolerance
            figures |= {"tolerance": self.tolerance, "out": beyond, "passes": passes}
        return figures

    def verdict(self, figures: dict[str, Any]) -> list[str]:
        if self.tolerance is None:
            return []
        limit, count = number(self.tolerance), counted(figures["out"], "point is", "points are")
        reason = f"{count} beyond ±{limit}"
        if zone := figures["zone"]:
            side = "above" if zone.width > self.tolerance else "within"
            form = f"the {zone.name.lower()} of {number(zone.width, 4)}"
            reason = f"{form} is {side} {limit}, and {reason}"
        return [f"It {'passes' if figures['passes'] else 'fails'}: {reason}."]


def fit(
    shape: Literal["point", "line", "plane", "circle", "sphere", "cylinder", "cone"],
    files: Files,
    /,
    *,
    robust: bool = False,
    by: str | None = None,
    axes: Axes = None,
    toward: Point = None,
    direction: Point = None,
    weights: Weights = None,
    sigma: Sigma = None,
    missing: Missing = "drop",
    form: Form = Form(),
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> int:
    """Find the flat or round shape closest to the rows.

    Args:
        shape: A plane has one dimension fewer than there are columns.
        robust: Fit only the points that lie on one shape, even if 40% do not.
        by: Fit one shape for each value of this column.
        toward: A point X,Y,Z on the side of a plane where deviations are positive, and not above.
        direction: The nominal axis X,Y,Z of a cylinder or cone, where several fit a few points.
    """
    sides: dict[str, Any] = {
        flag: value
        for flag, value in {"axes": axes, "toward": _point("toward", toward)}.items()
        if value
    }
    if sides and shape != "plane":
        raise ClosefitError("--axes and --toward are for `fit plane`. Leave them out.")
    if direction and shape not in ("cylinder", "cone"):
        raise ClosefitError("--direction is for a cylinder or a cone. Leave it out.")
    sides |= {"direction": _point("direction", direction)} if direction else {}
    plain = shape == "plane" and not (robust or weights or sigma or sides) and form == Form()
    if by and (output.report or form.deviations or (output.save and not plain)):
        raise ClosefitError("--by prints a table or JSON. For files, fit each group by itself.")
    output.check([*files, *form.datums.values()], form.deviations)
    method = partial(cf.fit_flat, dim=0) if shape == "point" else getattr(cf, f"fit_{shape}")
    with reading.table(files) as table:
        if by and plain:
            output.deliver(cf.fit_planes(table, groups=by, missing=missing, **choice.of(table)))
            return 0
        options: dict[str, Any] = {
            "weights": weights,
            "sigma": column_or_number("sigma", sigma, table),
            **sides,
        }

        def measured(rows: Data, **chosen: Any) -> tuple[Shape, dict[str, Any]]:
            found = method(rows, missing=missing, robust=robust, **options, **chosen)
            return found, form.of(rows, found, weights)

        if by:
            return _deliver_groups(cf.fit_by(table, by, measured, **choice.of(table)), output.json)
        found, figures = measured(table, **choice.of(table))
        rows = _columns_of(table, found, weights)
        zone, width, verdict = figures["zone"], figures["peak_to_valley"], form.verdict(figures)
        held = [zone] * bool(form.datums)
        output.write_report(found, rows, weights=weights, also=[*verdict, *held])
        doubts = blunder(found, open_rows(rows, found.columns), width)
        if form.deviations:
            note(found.write(rows, form.deviations, form.tolerance))
    output.deliver(found, [*doubts, *form_sentences(found, width, zone), *verdict], None, **figures)
    return int(not figures.get("passes", True))


def _columns_of(table: Data, shape: Shape, weights: Weights) -> Source:
    """By name, which a shape that was fitted to x1, x2 and x3 would not go by."""
    return choose(open_source(table), [*shape.columns, *([weights] if weights else [])])


def _deliver_groups(fits: dict[object, tuple[Any, dict[str, Any]]], json: bool) -> int:
    rows = []
    for shape, figures in fits.values():
        own = {"points": shape.n, "RMS": shape.rms, "peak to valley": figures["peak_to_valley"]}
        own |= {"radius": shape.radius} if isinstance(shape, cf.Round) else {}
        own |= (
            {"dip, °": shape.dip, "toward, °": shape.dip_direction}
            if getattr(shape, "axes", None)
            else {}
        )
        own |= {zone.name.lower(): zone.width} if (zone := figures["zone"]) else {}
        if "out" in figures:
            own |= {"out": figures["out"], "verdict": "passes" if figures["passes"] else "fails"}
        rows.append(own)
    if json:
        groups = [{"group": name, "fit": shape, **more} for name, (shape, more) in fits.items()]
        print(as_json({"groups": groups}))
    else:
        cells = [
            [str(name), *(x if isinstance(x, str) else number(x, 7) for x in row.values())]
            for name, row in zip(fits, rows, strict=True)
        ]
        print(
            Grid(["", *rows[0]], cells).text() + (zone.caveat.replace(" ", "\n", 1) if zone else "")
        )
    return int(not all(figures.get("passes", True) for _, figures in fits.values()))


def planes(
    files: Files,
    /,
    *,
    out: Annotated[str | None, Parameter(name=["-o", "--out"])] = None,
    axes: Axes = None,
    toward: Point = None,
    missing: Missing = "drop",
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Find every plane in a point cloud.

    Args:
        files: Point clouds, or tables with three coordinates.
        out: Write each point with its plane's label, or -1: .las, .laz, .ply, .csv or .parquet.
        toward: Turn the normals toward this point X,Y,Z, and not up.
    """
    output.check(files, out)
    with reading.table(files) as table:
        side = _point("toward", toward)
        found = cf.find_planes(table, axes=axes, toward=side, missing=missing, **choice.of(table))
        if out:
            note(found.write(table, out))
        output.write_report(found, table)
    output.deliver(found)


def normals(
    files: Files,
    /,
    *,
    out: Out = "-",
    k: Annotated[int | None, Parameter(name=["-k", "--neighbours"])] = None,
    radius: float | None = None,
    viewpoint: Point = None,
    features: Names = None,
    missing: Missing = "drop",
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Write a point cloud with the normal and the shape of each point's neighbourhood.

    Args:
        files: Point clouds, or tables with three coordinates.
        out: A .las, .laz, .ply, .xyz, .csv, .parquet or .npy file. Without it, standard output.
        k: The points in each neighbourhood, the point itself among them. Without it, 20.
        radius: Instead of -k: take all points within this distance.
        viewpoint: Turn the normals toward this point, given as X,Y,Z, and not up.
        features: The columns to write beside the normals, or "normals" for none. Without it, all.
    """
    not_both(k=k, radius=radius)
    k, eye = 20 if k is None else k, _point("viewpoint", viewpoint)
    check_point_paths(files, out)
    with reading.table(files) as table:
        chosen = choice.of(table)
        local = cf.local_planes(table, k, radius, viewpoint=eye, missing=missing, **chosen)
        wanted = cast("list[Feature] | None", features and split_lists(features, ()))
        note(local.write(table, out, wanted))
    if invalid := int(np.count_nonzero(~local.valid)):
        note(f"No plane is defined at {counted(invalid, 'point')}; see the column valid.")


def _point(flag: str, text: str | None) -> list[float] | None:
    with refusing(f"--{flag} {text} is not of the form X,Y,Z.", ValueError):
        return None if text is None else [float(part) for part in text.split(",")]
