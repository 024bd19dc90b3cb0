"""The connectors' listener, and the certificates that let a connector in."""
