"""Switches that make the stub misbehave towards connectors."""
