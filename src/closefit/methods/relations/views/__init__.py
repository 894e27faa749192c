"""The printouts, charts and reports of relations."""
