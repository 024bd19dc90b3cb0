"""HTTP handlers for the request object. Connectors get the reading half; people get both."""

import re
from collections.abc import Sequence
from typing import Any

from aiohttp import web

from platform_stub.errors import Conflict, Invalid, NotFound
from platform_stub.odata.model import Model
from platform_stub.odata.query import Query
from platform_stub.requests.queue import DEFAULT_CONNECTOR, NewRequest, RequestQueue
from platform_stub.storage.database import Database
from platform_stub.times import parse_time

ROUTE = "/odata{resource:(/.*)?}"


def read(
    request: web.Request,
    database: Database,
    model: Model,
    connectors: Sequence[str] | None,
    lagging: bool = False,
) -> web.Response:
    resource = _resource(request)
    root = f"{request.scheme}://{request.host}/odata"
    name = model.object_name
    query = Query(request.raw_path.partition("?")[2], model, connectors, lagging)
    if resource == "":
        sets = [{"name": name, "kind": "EntitySet", "url": name}]
        return _reply(model, {"@odata.context": f"{root}/$metadata", "value": sets})
    if resource == "$metadata":
        return web.Response(text=model.metadata(), content_type="application/xml")
    if resource == f"{name}/$count":
        return web.Response(text=str(query.count(database)))
    if resource == name:
        entities, following = query.page(database)
        count = query.count(database) if query.wants_count else None
        return _reply(model, model.page(root, entities, count, following and f"{root}/{name}?{following}"))
    request_id = _key(resource, model)
    if (entity := query.one(database, request_id)) is None:
        raise NotFound(f"There is no request {request_id}.")
    return _reply(model, model.single(root, entity))


def create(
    request: web.Request, body: dict[str, Any], database: Database, queue: RequestQueue, user: str
) -> web.Response:
    model = Model()
    if _resource(request) != model.object_name:
        raise NotFound(f"Post new requests to {model.object_name}.")
    values = _writable(body, model)
    if values.get("Status", "Queued") != "Queued":
        raise Invalid("a new request is always Queued", "Status")
    if not values.get("QueryName"):
        raise Invalid("it is required", "QueryName")
    time = values.get("ExecutionDateTime")
    new = NewRequest(
        values["QueryName"],
        values.get("Parameters", ""),
        parse_time(time, "ExecutionDateTime") if time else None,
        values.get("ConnectorName", DEFAULT_CONNECTOR),
    )
    [request_id] = queue.add([new], user)
    root = f"{request.scheme}://{request.host}/odata"
    reply = _reply(model, model.single(root, Query("", model, None).one(database, request_id) or {}))
    reply.set_status(201)
    reply.headers["Location"] = f"{root}/{model.object_name}({request_id})"
    return reply


def update(request: web.Request, body: dict[str, Any], queue: RequestQueue) -> web.Response:
    """Status `Cancelling` cancels, `Queued` alone re-queues, and any other field edits."""
    model = Model()
    request_id = _key(_resource(request), model)
    values = _writable(body, model)
    connector = queue.get(request_id).connector
    if values.pop("ConnectorName", connector) != connector:
        raise Invalid("a request can't move to another connector; queue a new one", "ConnectorName")
    status = values.pop("Status", None)
    if status == "Cancelling" and not values:
        queue.cancel(request_id)
    elif status not in (None, "Queued"):
        raise Invalid("set it to Queued, or on its own to Cancelling; connectors report the rest", "Status")
    elif values:
        time = values.get("ExecutionDateTime")
        at = parse_time(time, "ExecutionDateTime") if time else None
        queue.edit(request_id, values.get("QueryName"), values.get("Parameters"), at)
    elif status:
        queue.requeue(request_id)
    return web.Response(status=204)


def delete(request: web.Request, queue: RequestQueue) -> web.Response:
    request_id = _key(_resource(request), Model())
    if not queue.get(request_id).is_final:
        raise Conflict(f"Request {request_id} is still open. Cancel it, and delete it once it ends.")
    queue.delete(request_id)
    return web.Response(status=204)


def is_poll(request: web.Request, model: Model) -> bool:
    return _resource(request) == model.object_name


def _resource(request: web.Request) -> str:
    return request.match_info["resource"].strip("/")


def _key(resource: str, model: Model) -> int:
    if found := re.fullmatch(rf"{model.object_name}\((?:\w+=)?([0-9]{{1,18}})L?\)", resource):
        return int(found[1])
    raise NotFound(f"There is no resource {resource[:60]!r}; requests are in {model.object_name}.")


def _writable(body: dict[str, Any], model: Model) -> dict[str, str]:
    """OData has a service ignore annotations and computed fields in what it is sent."""
    values = {}
    for name, value in body.items():
        if "@" in name or model.lookup(name).computed or value is None:
            continue
        if not isinstance(value, str):
            raise Invalid("expected a string", name)
        values[name] = value
    return values


def _reply(model: Model, body: dict[str, Any]) -> web.Response:
    version = {"DataServiceVersion": "2.0"} if model.dialect == "v2" else {"OData-Version": "4.0"}
    return web.json_response(body, headers=version)
