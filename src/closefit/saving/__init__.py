"""Saving, loading and pickling results.

    version_1    The frozen table of each kind of result and its fields
    records      A result as a header and arrays, and back
    validation   Checks loaded fields against the table
    archive      The `.npz` file that holds a record
    pickles      Opens pickles of 0.2.0
    atomic       Replaces a file whole or not at all

Result classes register themselves by subclassing `records.Saved`, so nothing here imports them.
"""

from . import pickles  # noqa: F401  Unpickling needs its modules in place.
