"""The printouts, charts and reports of many planes."""
