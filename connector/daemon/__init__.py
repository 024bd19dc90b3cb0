"""Threads, signals, systemd and metrics around the stages."""
