"""SQL databases, a file for each dialect."""
