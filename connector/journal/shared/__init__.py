"""The journal in PostgreSQL, which standby hosts share. Only `address` can be imported without psycopg."""
