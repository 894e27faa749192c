"""The printouts, charts and reports of principal components."""
