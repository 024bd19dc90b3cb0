"""Puts the daemon together."""
