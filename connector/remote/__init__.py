"""The platform's protocol."""
