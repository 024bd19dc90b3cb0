"""Data published under a name: functions, snapshots and imports."""
