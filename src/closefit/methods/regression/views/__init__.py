"""The printouts, charts and reports of regressions."""
