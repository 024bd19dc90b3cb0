"""A small platform for connectors to work against: requests, file handlers, endpoints and tasks."""
