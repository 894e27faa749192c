"""The SVD of a source, and nothing else. Nothing here knows a file, a frame or a column name."""

from closefit.engine.factor import Factor
from closefit.engine.select import decompose, decompose_factor, summarise
from closefit.engine.spectrum import Request, Spectrum

__all__ = ["Factor", "Request", "Spectrum", "decompose", "decompose_factor", "summarise"]
