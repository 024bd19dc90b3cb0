"""TLS, certificates, HTTP and the retry rule."""
