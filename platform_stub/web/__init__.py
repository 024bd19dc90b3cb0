"""The two listeners: one for connectors, one for people."""
