"""Closest shapes: the point, line, plane or hyperplane nearest to the rows, and its zone."""
