"""What a model can do once it can judge a row."""

from abc import abstractmethod

from closefit import arguments
from closefit.runtime.threads import in_parallel
from closefit.types import Data
from ..preprocessing import Preprocessed
from .alarms import Alarms
from .diagnosis import Diagnosis, Monitor


class Watching(Preprocessed):
    @abstractmethod
    def _monitor(self, alpha: float, training: bool) -> Monitor: ...

    def diagnose(self, data: Data, alpha: float = 0.01, *, training: bool = False) -> Diagnosis:
        """Judges each row by its distances within and from the model.

        Args:
            data: Rows with the model's columns.
            alpha: The share of normal rows that is flagged, by either distance.
            training: Use the limits for the rows that were fitted, not those for new rows.
        """
        monitor = self._monitor(arguments.share("alpha", alpha), training)
        return Diagnosis.joined(list(in_parallel(monitor, self._steps.rows(data).blocks())))

    def alarms(self, data: Data, alpha: float = 0.01, *, training: bool = False) -> Alarms:
        """The rows that `diagnose` would flag, one by one as they arrive, in flat memory."""
        monitor = self._monitor(arguments.share("alpha", alpha), training)
        return Alarms(monitor, self._steps.rows(data))
