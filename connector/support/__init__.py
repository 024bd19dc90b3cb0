"""Properties, secrets, logging and files."""
