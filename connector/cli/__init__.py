"""A module for each command: its arguments, its work and its printing."""
