"""Columns and groups that took no part in a fit, placed among its components."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from closefit.engine import column_norms, nonzero, summarise
from closefit.sources import Block, Derived, Schema, Source, choose, labels_in, match, with_labels
from closefit.types import Columns, Data, Floats

if TYPE_CHECKING:
    from .result import PCA


def column_correlations(model: "PCA", source: Source, columns: Columns) -> dict[str, Floats]:
    """Each column's correlation with the scores, over the rows where it has a value."""
    active = match(source, model._steps.inputs).columns

    def correlations(name: str) -> Floats:
        both = choose(source, list(dict.fromkeys([*active, name])))
        position = both.columns.index(name)

        def scores_and_column(block: Block) -> Block:
            block = block.dense()
            scores = model._scores(model._steps(block.select(slice(len(active)))))
            values = np.column_stack([scores, block.floats()[:, position]])
            return replace(block, values=values, columns=(*model.names, name), low=None)

        joint = Derived(
            both, scores_and_column, Schema((*model.names, name), np.zeros(model.k + 1))
        )
        root = summarise(joint).root
        root = root / nonzero(column_norms(root))
        return root[:, -1] @ root[:, :-1] * (model.variances > 0)

    return {name: correlations(name) for name in choose(source, columns).columns}


def group_centres(model: "PCA", source: Source, groups: Data) -> dict[object, Floats]:
    blocks = with_labels(model._read(source), groups).blocks()
    members: dict[object, list[Floats]] = {}
    for block in blocks:
        for label, scores in zip(labels_in(block), model._scores(block), strict=True):
            if not np.isnan(scores).any():
                members.setdefault(label, []).append(scores)
    return {label: np.mean(scores, axis=0) for label, scores in members.items()}
