"""The stages. Each is one step that a test can call."""
