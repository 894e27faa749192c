"""Circles, spheres, cylinders and cones."""
