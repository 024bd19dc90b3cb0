"""Loads the config folder."""
