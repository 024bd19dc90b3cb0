"""Worker processes, which run queries."""
