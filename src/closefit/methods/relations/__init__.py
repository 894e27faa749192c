"""The linear equations that the rows obey."""
