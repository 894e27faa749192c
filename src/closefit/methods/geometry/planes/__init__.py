"""Many planes at once: one for each set of points, or for each point's neighbourhood."""
