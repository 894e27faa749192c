"""Components learned one row at a time, without a covariance matrix."""
