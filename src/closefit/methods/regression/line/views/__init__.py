"""The printouts, charts and reports of straight lines."""
