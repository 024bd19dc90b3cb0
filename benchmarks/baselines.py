"""What the agent is compared with. Each runs in a process of its own, and returns its seconds."""

import asyncio
import base64
import hashlib
import logging
import os
import sys
import tempfile
import time
from pathlib import Path


def posts(url: str, certificate: str, key: str, authority: str, count: str) -> float:
    """Small files, one after another over one connection, with plain requests."""
    import requests

    session, body = requests.Session(), b"n\n1\n"
    session.cert, session.verify, session.trust_env = (certificate, key), authority, False
    digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
    headers = {"Content-Type": "text/csv", "Content-Digest": f"sha-256=:{digest}:"}
    start = time.perf_counter()
    for _ in range(int(count)):
        session.post(f"{url}/bare/{os.urandom(16).hex()}.csv", body, headers=headers).raise_for_status()
    return time.perf_counter() - start


def _write(schema, batches, form: str, path: str) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    writer_type = {"CSV": pyarrow.csv.CSVWriter, "Parquet": pyarrow.parquet.ParquetWriter}[form]
    with writer_type(path, schema) as writer:
        for batch in batches:
            writer.write(batch)


def adbc(url: str, form: str, path: str) -> float:
    """The table to a local file, streamed through Arrow."""
    import adbc_driver_postgresql.dbapi
    import pyarrow.parquet  # noqa: F401, so that the import isn't timed

    start = time.perf_counter()
    with adbc_driver_postgresql.dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM t")
        batches = cursor.fetch_record_batch()
        _write(batches.schema, batches, form, path)
    return time.perf_counter() - start


def connectorx(url: str, form: str, path: str) -> float:
    """The table to a local file, by way of one Arrow table."""
    import connectorx
    import pyarrow.parquet  # noqa: F401, so that the import isn't timed

    start = time.perf_counter()
    table = connectorx.read_sql(url, "SELECT * FROM t", return_type="arrow")
    _write(table.schema, [table], form, path)
    return time.perf_counter() - start


def dlt(url: str, form: str, path: str) -> float:
    """The table to a local file, with dlt's pyarrow backend."""
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": folder}
        os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"
        os.environ["RUNTIME__LOG_LEVEL"] = "ERROR"
        import dlt
        from dlt.sources.sql_database import sql_table

        start = time.perf_counter()
        table = sql_table(url.replace("postgresql:", "postgresql+psycopg:"), "t", backend="pyarrow")
        pipeline = dlt.pipeline("rows", destination=dlt.destinations.filesystem(f"{folder}/out"))
        pipeline.run(table, loader_file_format=form.lower())
        return time.perf_counter() - start


def procrastinate(url: str, count: str) -> float:
    """A backlog of jobs that do nothing, through one worker."""
    logging.disable(logging.WARNING)
    import procrastinate

    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))

    @app.task(name="nothing")
    async def nothing() -> None:
        pass

    async def work() -> float:
        async with app.open_async():
            if not await app.job_manager.check_connection_async():
                await app.schema_manager.apply_schema_async()
            await nothing.batch_defer_async(*[{}] * int(count))
            start = time.perf_counter()
            await app.run_worker_async(wait=False)
            return time.perf_counter() - start

    return asyncio.run(work())


def _peak_mib() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


if __name__ == "__main__":
    os.environ["PGOPTIONS"] = "-c timezone=UTC -c datestyle=ISO -c extra_float_digits=1"  # the usual defaults
    baselines = {each.__name__: each for each in (posts, adbc, connectorx, dlt, procrastinate)}
    print(baselines[sys.argv[1]](*sys.argv[2:]), _peak_mib())
