"""The Gram route."""
