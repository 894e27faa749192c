"""Straight lines through points with errors in both coordinates."""
