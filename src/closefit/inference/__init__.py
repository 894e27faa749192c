"""What all families of methods share: limits, the monitor, and the trimmed search."""
