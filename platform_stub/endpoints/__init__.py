"""Connections that tasks and API endpoints use, where they run, and whether they are up."""
