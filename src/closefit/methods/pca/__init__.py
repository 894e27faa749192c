"""Principal components: the directions in which the rows vary."""
