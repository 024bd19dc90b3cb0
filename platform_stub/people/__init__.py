"""The people's listener: what the JSON API and the console's pages have in common."""
