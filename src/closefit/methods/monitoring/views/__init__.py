"""The printouts, charts and reports of diagnoses and checks."""
