"""`NeuralPCA`: the one mutable object."""

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from closefit.engine.centroid import Centroid, two_sum
from closefit.engine.gram_operator import GramOperator
from closefit.engine.layer import RULES, Layer, Schedule
from closefit.engine.routes import nothing_left
from closefit.engine.solvers import nonzero
from closefit.engine.spectrum import Request, Spectrum
from closefit.errors import ClosefitError, counted, option
from closefit.methods import checks
from closefit.methods.neural.epochs import shuffled, surveyed
from closefit.methods.neural.progress import Progress
from closefit.methods.pca.fit import model_of
from closefit.methods.pca.model import PCA
from closefit.methods.result import Shown
from closefit.sources import Block, Source, as_table, open_rows, open_source
from closefit.sources.columns import match
from closefit.sources.threads import in_parallel
from closefit.types import Data, Floats

_SPARE_NEURONS = 5


@dataclass
class Experience:
    """All that a learner has taken from its rows.

    Attributes:
        columns: The names of the m columns.
        first_rows: The rows that wait until there are enough to start the weights from.
        dropped: The rows left out for a gap.
        epochs: The epochs that `fit` has run.
        progress: The layer, once it has started.
        checked: The model that `fit` measured on all rows, until more rows arrive.
    """

    columns: tuple[str, ...]
    first_rows: Floats
    dropped: int = 0
    epochs: int = 0
    progress: Progress | None = None
    checked: PCA | None = None


@dataclass(repr=False, eq=False)
class NeuralPCA(Shown):
    """A Hebbian network that learns k leading components, in memory proportional to k × m.

    Attributes:
        k: How many components to learn.
        rule: "gha" (Sanger), "apex" (lateral inhibition), "ccipca", or "oja" for k = 1.
        memory: Follow drift by forgetting over about this many rows.
        seed: For the order of the rows in `fit`.
        scale: Standardise the columns on the way.
        rate: A constant learning rate, for teaching. Without one, the gain sets itself.
        tolerance: The estimated error, in radians, below which it has converged.
        missing: For a row with a gap: "drop" it, or raise an "error".
        experience: What has been learned; None at first.
    """

    k: int
    rule: str = "gha"
    _: KW_ONLY
    memory: int | None = None
    seed: int = 0
    scale: bool = False
    rate: float | None = None
    tolerance: float = 0.02
    missing: str = "drop"
    experience: Experience | None = None

    def __post_init__(self) -> None:
        self.k = checks.whole_number("k", self.k, 1)
        self.seed = checks.whole_number("seed", self.seed, 0)
        checks.one_of("rule", self.rule, list(RULES))
        checks.one_of("missing", self.missing, ["drop", "error"])
        checks.positive("tolerance", self.tolerance)
        if self.rule == "oja" and self.k > 1:
            raise ClosefitError(
                f"Oja's rule has one neuron. For more, use {option('rule', 'gha')}."
            )
        if self.memory is not None:
            self.memory = checks.whole_number("memory", self.memory, 10)
        if self.rate is not None:
            checks.positive("rate", self.rate)

    @property
    def n(self) -> int:
        """The rows learned so far, counting each epoch's again."""
        known = self.experience
        return (
            0
            if known is None
            else known.progress.layer.seen
            if known.progress
            else len(known.first_rows)
        )

    @property
    def curve(self) -> Floats:
        """The learning curve: rows seen, share of the variance captured, and estimated error."""
        progress = self.experience and self.experience.progress
        return progress.curve.copy() if progress else np.empty((0, 3))

    def update(self, rows: Data) -> Self:
        """Learns from one row or many, in order. If any is refused, none is learned.

        From an iterator or a pipe, the blocks before a refused one stay learned.
        """
        source = self._open(as_table(rows))
        for blocks in [source.blocks()] if source.repeatable else ([b] for b in source.blocks()):
            self.experience = self._after(blocks, source.columns)
        return self

    def fit(self, data: Data, epochs: int = 1) -> Self:
        """Learns from shuffled rows for at most so many epochs, and stops once converged.

        After each epoch, one more pass measures the variances and the error.
        """
        source, epochs = self._open(data), checks.whole_number("epochs", epochs, 1)
        if not source.repeatable:
            if epochs > 1:
                raise ClosefitError(
                    "a stream can be read only once. Pass an array or a file, or one epoch."
                )
            return self.update(source)
        request = Request(standardised=self.scale)
        operator = GramOperator.of(source, request)
        if not operator.centroid.rows:
            raise nothing_left(operator.centroid.dropped)
        for _ in range(epochs):
            done = self.experience.epochs if self.experience else 0
            known = self._after(
                shuffled(source, np.random.default_rng([self.seed, done])), source.columns
            )
            progress = self._started(known)
            spectrum, error = surveyed(operator, progress.layer.frame, self.k)
            if (
                self.k == len(progress.layer.frame) < len(source.columns)
            ):  # no spare neuron to judge by
                error = max(error, progress.error(spectrum.vectors))
            self.experience = replace(
                known, epochs=done + 1, checked=self._model(spectrum, known, error)
            )
            if error < self.tolerance:
                break
        return self

    def model(self) -> PCA:
        """The components so far, with `angle_error` and `converged` to say how good they are."""
        known = self.experience
        if known is None or self.n < 2:
            raise ClosefitError(
                f"the learner has seen {counted(self.n, 'row')}. Give it at least 2."
            )
        if known.checked:
            return known.checked
        progress = self._started(known)
        origin, mean, variance, squares = progress.layer.moments
        deviations, components = (part[: self.k] for part in progress.layer.components())
        weight = float(min(self.n, self.memory or self.n))
        deviations = np.where(deviations > 1e-7 * deviations[0], deviations, 0.0)
        lengths = np.sqrt(weight * (variance if self.scale else squares))
        # Standardised inputs have unit variance only on average, so shares are kept and not sizes.
        gain = np.count_nonzero(variance) / (squares.sum() or 1.0) if self.scale else weight
        centroid = Centroid(self.n, weight, known.dropped, *two_sum(origin, mean))
        spectrum = Spectrum(
            centroid, lengths, nonzero(lengths), deviations * math.sqrt(gain), components, "learned"
        )
        return self._model(spectrum, known, progress.error(components))

    def _model(self, spectrum: Spectrum, known: Experience, error: float) -> PCA:
        model = model_of(spectrum, known.columns, Request(standardised=self.scale), self.k, 1)
        return replace(model, angle_error=error, converged=error < self.tolerance)

    def _open(self, data: Data) -> Source:
        source = (
            match(open_source(data), self.experience.columns)
            if self.experience
            else open_rows(data)
        )
        width = len(source.columns)
        checks.whole_number("k", self.k, 1, width, f" with {counted(width, 'column')}")
        return checks.with_gap_rule(source, self.missing)

    def _neurons(self, width: int) -> int:
        return 1 if self.rule == "oja" else min(self.k + _SPARE_NEURONS, width)

    def _started(self, known: Experience) -> Progress:
        if known.progress:
            return known.progress
        neurons = self._neurons(len(known.columns))
        return Progress.of(
            Layer.started_on(known.first_rows, neurons, self.scale, self.seed), self.k
        )

    def _after(self, blocks: Iterable[Block], columns: tuple[str, ...]) -> Experience:
        """The experience with these rows learned too. The learner itself is not touched."""
        before = self.experience or Experience(columns, np.empty((0, len(columns))))
        known = replace(before, progress=before.progress and before.progress.copy(), checked=None)
        schedule = Schedule(
            self.rule, float(self.memory or math.inf), float(self.rate or 0), bool(self.scale)
        )
        enough = self._neurons(len(columns)) + 8
        with closing(in_parallel(_usable, blocks)) as usable:  # a second core fetches ahead
            for rows, dropped in usable:
                known.dropped += dropped
                if not known.progress:
                    count = enough - len(known.first_rows)
                    known.first_rows, rows = (
                        np.vstack([known.first_rows, rows[:count]]),
                        rows[count:],
                    )
                    if len(known.first_rows) == enough:
                        known.progress, known.first_rows = (
                            self._started(known),
                            np.empty((0, len(columns))),
                        )
                if known.progress:
                    known.progress.learn(rows, schedule)
        return known


def _usable(block: Block) -> tuple[Floats, int]:
    """The rows without a gap, and how many had one."""
    rows = np.ascontiguousarray(block.complete().floats())
    return rows, len(block) - len(rows)
