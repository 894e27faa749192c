"""The iterative route: a few leading components, from products with the Gram matrix."""
