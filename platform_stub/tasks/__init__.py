"""Scheduled tasks, their runs, and the mail that a failed run sends."""
