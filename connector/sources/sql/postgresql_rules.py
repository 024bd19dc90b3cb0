"""What holds for PostgreSQL whichever driver reaches it."""

# A server's or a role's own defaults would change how values are spelled.
PINNED_SETTINGS = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "client_encoding": "UTF8",
    "standard_conforming_strings": "on",
}
# `IN ()` is not valid, and an empty subquery would need the column's type.
EMPTY_LIST = {"in": "= ANY('{}')", "not in": "<> ALL('{}')"}
