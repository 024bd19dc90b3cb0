"""Which SQL an incremental query may have, and the table that its mark belongs to."""

import pytest

from connector.model.errors import InputError
from connector.model.parameters import Parameter, ParameterType
from connector.sources.sql.compiler import compile_statements
from connector.sources.sql.increments import main_table, require_every_row
from connector.sources.sql.statement import Script
from tests.sources.sql.engines import Queries


def script(sql, engine="postgresql"):
    if not sql.startswith(("SELECT", "WITH", "CALL", "CREATE")):
        sql = f"SELECT * FROM t WHERE {sql}"
    return Script(compile_statements(sql, engine, [Parameter("since", ParameterType("text"))]))


@pytest.mark.parametrize(
    "sql",
    [
        "at >= :since",
        ":since <= t.at AND n > 1 ORDER BY at",
        '(t."AT") >= (:SINCE)',
        "n = 1 AND (at >= :since OR at IS NULL)",
        ":since IS NULL OR at >= :since",
        "at BETWEEN :since AND now()",
        "at >= CAST(:since AS timestamp(0))",
        "at >= :since::timestamp with time zone - INTERVAL '1 hour'",
        "at >= :since - INTERVAL 1 DAY",
        "at >= DATEADD(hour, -1, CONVERT(datetime2, :since))",
        "datetime(at) >= datetime(:since)",
        "at >= :since AND NOT EXISTS (SELECT 1 FROM u WHERE u.id = t.id LIMIT 1)",
        "SELECT t.changed AS at FROM t WHERE t.changed >= :since",
        "SELECT greatest(a.at, b.at) AS at FROM a JOIN b USING (id) WHERE a.at >= :since OR b.at >= :since",
        "SELECT max(changed) at FROM t GROUP BY id HAVING max(changed) >= :since",
        "SELECT at, top, (SELECT n FROM u ORDER BY n LIMIT 1) FROM t WHERE at >= :since",
        "SELECT * FROM t, LATERAL (SELECT n FROM u LIMIT 1) AS l WHERE at >= :since",
        "SELECT * FROM t JOIN u ON t.at >= :since LEFT JOIN v ON true",
        "CREATE TEMP TABLE w AS SELECT * FROM t WHERE at >= :since; SELECT * FROM w",
    ],
)
def test_forms_that_give_every_row_pass(sql):
    assert require_every_row(script(sql), "at") is None


@pytest.mark.parametrize(
    "sql",
    [
        "n = 1",
        "at > :since",
        "at > /* ties? */ (:since)",
        ":since < at",
        "at > CAST(:since AS timestamp)",
        "at = :since",
        "at <> :since",
        "at <= :since",
        ":since >= at",
        "at IN (:since)",
        "at >= :since + 1",
        "at >= 1 + :since",
        "at >= :since * 2",
        "at >= :since - -1",
        "at >= :since - INTERVAL '-1 hour'",
        "at >= :since AT TIME ZONE 'UTC'",
        "at >= DATEADD(hour, 1, :since)",
        "at >= ceil(:since)",
        "at >= CAST(:since AS text)",
        "at - 1 >= :since",
        "date(at) >= :since",
        "created >= :since",
        "SELECT changed AS at FROM t WHERE created >= :since",
        "NOT at >= :since",
        "NOT (n = 1 AND at >= :since)",
        "at NOT BETWEEN :since AND now()",
        "at BETWEEN 0 AND :since",
        "at >= :since AND at > :since",
        "at >= :since LIMIT 9",
        "at >= :since OFFSET 9",
        "at >= :since FETCH FIRST ROW ONLY",
        "at >= :since AND ROWNUM < 9",
        "SELECT TOP (9) * FROM t WHERE at >= :since",
        "SELECT * FROM (SELECT * FROM t WHERE at >= :since LIMIT 9) AS s",
        "SELECT * FROM u, (SELECT * FROM t LIMIT 9) AS s WHERE at >= :since",
        "WITH s AS (SELECT * FROM t LIMIT 9) SELECT * FROM s WHERE at >= :since",
        "at >= :since AND id IN (SELECT id FROM t LIMIT 9)",
        "WITH p AS (SELECT :since AS s) SELECT * FROM t, p WHERE at > s",
        "CALL changes(:since)",
    ],
)
def test_forms_that_could_lose_rows_are_refused(sql):
    with pytest.raises(InputError):
        require_every_row(script(sql), "at")


@pytest.mark.parametrize(
    "sql",
    [
        'SELECT * FROM Plant."readings" r JOIN meters m USING (id) WHERE at >= :since',
        "SELECT extract(year FROM at), (SELECT 1 FROM u) FROM plant.readings WHERE at >= :since",
        "SELECT * FROM plant.readings WHERE id IN (SELECT id FROM u) AND at >= :since",
        "SELECT * FROM (SELECT * FROM plant.readings) AS r WHERE at >= :since",
        "WITH r (at) AS (SELECT at FROM plant.readings) SELECT * FROM r WHERE at >= :since",
        "WITH m AS (SELECT * FROM meters) SELECT * FROM plant.readings, m WHERE at >= :since",
        "CREATE TEMP TABLE w AS SELECT * FROM plant.readings WHERE at >= :since; SELECT * FROM w",
    ],
)
def test_the_main_table_outlasts_other_changes(sql):
    assert main_table(script(sql)) == "plant.readings"


def test_an_origin_has_the_address_and_the_table_and_no_login(desk):
    desk.source("db", url="postgresql://reader:hidden-1@DB.example/plant?sslmode=require")
    queries = Queries(desk)
    with queries.source() as source:
        origin = source.origin(source.settings, queries.extraction("SELECT * FROM readings").plan)
    assert origin == {"address": "postgresql://db.example:5432/plant", "table": "readings"}
