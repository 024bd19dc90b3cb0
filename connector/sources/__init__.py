"""Where data comes from. Drivers are imported only when a source is opened."""
