"""The data of API endpoints."""

import asyncio

from aiohttp import web

from platform_stub.api_endpoints import tables
from platform_stub.api_endpoints.datasets import Dataset
from platform_stub.documents import Fields
from platform_stub.errors import Invalid
from platform_stub.web.permissions import caller, for_everyone
from platform_stub.web.replies import PLATFORM, json_body, json_reply

routes = web.RouteTableDef()


@routes.get("/api/data/{name}", allow_head=False)
@for_everyone
async def read_data(request: web.Request) -> web.StreamResponse:
    """CSV, unless `$format=json` or the Accept header asks for JSON."""
    names = [name.lower() for name in request.query.keys()]  # noqa: SIM118
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Invalid("it is given twice; separate the items of a list with commas", repeated[0])
    given = dict(request.query)
    form = given.pop("$format", "json" if "application/json" in request.headers.get("Accept", "") else "csv")
    if form not in ("csv", "json"):
        raise Invalid("expected csv or json", "$format")
    name = request.match_info["name"]
    return await stream(
        request, await request.app[PLATFORM].calls.read(name, caller(request), given), name, form
    )


@routes.post("/api/data/{name}")
@for_everyone
async def import_rows(request: web.Request) -> web.Response:
    rows = Fields(await json_body(request), ["rows"]).items("rows")
    count = await request.app[PLATFORM].calls.write(request.match_info["name"], caller(request), rows)
    return json_reply({"imported": count})


async def stream(request: web.Request, dataset: Dataset, name: str, form: str = "csv") -> web.StreamResponse:
    """The open file keeps giving the same data, even if a run replaces it meanwhile."""
    with dataset.path.open("rb") as file:
        reply = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="{name}.{form}"'})
        reply.content_type, reply.charset = "application/json" if form == "json" else "text/csv", "utf-8"
        reply.last_modified = dataset.created_at
        try:
            await reply.prepare(request)
            for piece in tables.json_pieces(file) if form == "json" else tables.csv_pieces(file):
                await reply.write(piece)
                await asyncio.sleep(0)  # with a fast reader, `write` never lets anything else run
        except ConnectionError:
            pass  # the reader has seen enough
    return reply
