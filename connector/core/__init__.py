"""Rules with no I/O: jobs, parameters, formulas, schedules and units."""
