"""What the agent is compared with. Each runs in a process of its own, and prints its seconds."""

import asyncio
import base64
import hashlib
import logging
import os
import sys
import tempfile
import time


def posts(url: str, certificate: str, key: str, authority: str, count: str) -> None:
    """Small files, one after another over one connection, with plain requests."""
    import requests

    session, body = requests.Session(), b"n\n1\n"
    session.cert, session.verify, session.trust_env = (certificate, key), authority, False
    digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
    headers = {"Content-Type": "text/csv", "Content-Digest": f"sha-256=:{digest}:"}
    start = time.perf_counter()
    for _ in range(int(count)):
        session.post(f"{url}/bare/{os.urandom(16).hex()}.csv", body, headers=headers).raise_for_status()
    print(time.perf_counter() - start)


def dlt(url: str) -> None:
    """The table to a local CSV file, with dlt's pyarrow backend."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": folder}
        os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"
        os.environ["RUNTIME__LOG_LEVEL"] = "ERROR"
        import dlt
        from dlt.sources.sql_database import sql_table

        start = time.perf_counter()
        table = sql_table(url.replace("postgresql:", "postgresql+psycopg:"), "t", backend="pyarrow")
        pipeline = dlt.pipeline("rows", destination=dlt.destinations.filesystem(f"{folder}/out"))
        pipeline.run(table, loader_file_format="csv")
        print(time.perf_counter() - start)


def procrastinate(url: str, count: str) -> None:
    """A backlog of jobs that do nothing, through one worker."""
    logging.disable(logging.WARNING)
    import procrastinate

    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))

    @app.task(name="nothing")
    async def nothing() -> None:
        pass

    async def work() -> None:
        async with app.open_async():
            if not await app.job_manager.check_connection_async():
                await app.schema_manager.apply_schema_async()
            await nothing.batch_defer_async(*[{}] * int(count))
            start = time.perf_counter()
            await app.run_worker_async(wait=False)
            print(time.perf_counter() - start)

    asyncio.run(work())


if __name__ == "__main__":
    os.environ["PGOPTIONS"] = "-c timezone=UTC -c datestyle=ISO -c extra_float_digits=1"  # the usual defaults
    {"posts": posts, "dlt": dlt, "procrastinate": procrastinate}[sys.argv[1]](*sys.argv[2:])
