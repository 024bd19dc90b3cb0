"""The SQL of the agent and the stub must run on SQLite 3.26, which RHEL 8 has.

Few machines have that library, so this looks for what later releases added.
"""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "connector"
STUB = PACKAGE.with_name("platform_stub")
USERS_OF_SQLITE = ("journal/**/*.py", "journal/**/*.sql", "worker/*.py", "**/sqlite.py")
NEWER = {
    "3.27": r"VACUUM INTO",
    "3.30": r"NULLS (FIRST|LAST)|\) FILTER \(",
    "3.31": r"GENERATED ALWAYS",
    "3.32": r"\b(iif|IIF)\(",
    "3.33": r"sqlite_schema",
    "3.35": r"RETURNING|DROP COLUMN|MATERIALIZED|ON CONFLICT DO UPDATE|\b(ceil|floor|pow|power|mod|trunc)\(",
    "3.37": r"\bSTRICT\b",
    "3.38": r"->|\b(unixepoch|format)\(",
    "3.39": r"(RIGHT|FULL)( OUTER)? JOIN|DISTINCT FROM",
    "3.41 or later": r"\b(unhex|octet_length|timediff|concat|concat_ws|string_agg|jsonb\w*)\(",
}


def releases_needed(sql):
    sql = " ".join(re.sub(r"--.*", "", sql).split())
    needed = [release for release, pattern in NEWER.items() if re.search(pattern, sql)]
    while re.search(r"\([^()]*\)", sql):  # a subquery may have a FROM
        sql = re.sub(r"\([^()]*\)", "", sql)
    if re.search(r"\bUPDATE [^;]*\bSET [^;]*\bFROM\b", sql):
        needed.append("3.33")
    return needed


def sql_in(path):
    """A script whole, or each string in a module that has an SQL keyword and is no docstring."""
    if path.suffix == ".sql":
        return [path.read_text()]
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = [
        ast.unparse(node).replace("\\n", "\n")
        for node in nodes
        if isinstance(node, ast.Constant | ast.JoinedStr) and node not in docstrings
    ]
    keyword = r"\b(SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|WHERE|ORDER BY|RETURNING|VACUUM)\b"
    return [text for text in strings if re.search(keyword, text)]


def test_no_statement_needs_a_newer_release():
    paths = {path for pattern in USERS_OF_SQLITE for path in PACKAGE.glob(pattern)}
    ours = paths - set(PACKAGE.glob("journal/shared/**/*"))  # those are for PostgreSQL
    ours |= {*STUB.rglob("*.py"), *STUB.rglob("*.sql")} - set(STUB.glob("endpoints/types/*"))
    statements = [(path.name, sql) for path in ours for sql in sql_in(path)]
    assert len(statements) > 100
    assert not [(name, releases_needed(sql), sql) for name, sql in statements if releases_needed(sql)]


@pytest.mark.parametrize(
    ("sql", "needed"),
    [
        ("DELETE FROM jobs RETURNING number", ["3.35"]),
        ("UPDATE jobs SET due = f.due\nFROM files AS f", ["3.33"]),
        ("UPDATE jobs SET due = (SELECT max(due) FROM files)", []),
        ("CREATE TABLE jobs (number INTEGER) STRICT", ["3.37"]),
    ],
)
def test_newer_sql_is_noticed(sql, needed):
    assert releases_needed(sql) == needed
