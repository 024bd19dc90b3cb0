"""A guided run of the stub and a real agent, on a sample database."""
