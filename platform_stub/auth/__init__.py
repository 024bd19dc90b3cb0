"""Who may do what: certificates for connectors, logins for people."""
