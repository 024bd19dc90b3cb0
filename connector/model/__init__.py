"""What things are, with no I/O: requests, jobs, attempts, queries, schedules, marks and values."""
