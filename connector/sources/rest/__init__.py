"""Web APIs."""
