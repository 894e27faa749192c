"""The iterative route: a few leading components, from products with the Gram matrix."""

SWEEP = 16
"""The directions that a kernel takes at once. Its loops over them are unrolled."""
TILE_ROWS = 24
"""The rows that the dense kernel takes at once, and so the most that it runs past an array."""
