"""The printouts, charts and reports of a learner."""
