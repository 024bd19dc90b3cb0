"""Requests for connectors, the files they send back, and the import of their statuses."""
