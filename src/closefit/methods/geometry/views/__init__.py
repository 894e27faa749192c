"""The printouts, charts and reports of shapes and zones."""
