"""One module or folder for each question that closefit answers, with its result type."""
