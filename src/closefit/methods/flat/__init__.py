"""Closest flats: the point, line, plane or hyperplane nearest to the rows."""
