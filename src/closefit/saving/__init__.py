"""Saved results. It finds their classes in a registry, and imports none."""
