"""The numerics. Nothing here knows a file, a frame or a column name."""
