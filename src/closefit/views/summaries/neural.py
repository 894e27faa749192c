"""The summary of a `NeuralPCA`."""

from closefit.display.document import Document
from closefit.errors import counted
from closefit.methods.hebbian.learner import NeuralPCA
from closefit.views.summaries.common import describe


@describe.register
def _(learner: NeuralPCA) -> Document:
    memory = f", with a memory of {learner.memory:,} rows" if learner.memory else ""
    return Document(
        f'A learner of {counted(learner.k, "component")} by the rule "{learner.rule}"{memory}, '
        f"after {counted(learner.n, 'row')}",
        [],
    )
