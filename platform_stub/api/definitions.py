"""Users, groups, endpoints and API endpoints, one at a time or as a scenario file.

A POST takes the same keys as the scenario file, and creates the item or changes it.
"""

import asyncio
from typing import Any

from aiohttp import web

from platform_stub import scenario
from platform_stub.documents import Document
from platform_stub.endpoints.model import OFFLINE, ONLINE, Endpoint
from platform_stub.web.permissions import caller, for_everyone
from platform_stub.web.replies import PLATFORM, json_body, json_reply

routes = web.RouteTableDef()
_ACCOUNTS = "/api/{section:users|groups}"
_ENDPOINT = "/api/endpoints/{path:.+}"


@routes.post("/api/scenario")
async def apply_scenario(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    sections = await asyncio.to_thread(scenario.read, platform, await request.read())
    return json_reply(scenario.apply(platform, sections, caller(request)))


@routes.get("/api/scenario")
async def export_scenario(request: web.Request) -> web.Response:
    return web.Response(text=scenario.export(request.app[PLATFORM]), content_type="application/toml")


@routes.get(_ACCOUNTS)
async def list_accounts(request: web.Request) -> web.Response:
    return json_reply([account.document() for account in _accounts(request).all()])


@routes.post("/api/users")
async def save_user(request: web.Request) -> web.Response:
    users = request.app[PLATFORM].users
    document = await asyncio.to_thread(users.hashed_ahead, await json_body(request))
    return json_reply(users.save(document).document())


@routes.post("/api/groups")
async def save_group(request: web.Request) -> web.Response:
    return json_reply(request.app[PLATFORM].groups.save(await json_body(request)).document())


@routes.delete(f"{_ACCOUNTS}/{{name}}")
async def delete_account(request: web.Request) -> web.Response:
    _accounts(request).delete(request.match_info["name"])
    return web.Response(status=204)


@routes.get("/api/endpoints")
async def list_endpoints(request: web.Request) -> web.Response:
    return json_reply([_with_status(endpoint) for endpoint in request.app[PLATFORM].endpoints.all()])


@routes.post("/api/endpoints")
async def save_endpoint(request: web.Request) -> web.Response:
    return json_reply(_with_status(request.app[PLATFORM].endpoints.save(await json_body(request))))


# A name can't hold a colon, so an action is never mistaken for part of the path.
@routes.post(f"{_ENDPOINT}:test")
async def test_endpoint(request: web.Request) -> web.Response:
    cause = await request.app[PLATFORM].monitor.test(_endpoint(request), caller(request).name)
    return json_reply({"passed": not cause, "cause": cause})


@routes.post(f"{_ENDPOINT}:{{status:online|offline}}")
async def set_endpoint_status(request: web.Request) -> web.Response:
    status = ONLINE if request.match_info["status"] == "online" else OFFLINE
    return json_reply(
        _with_status(request.app[PLATFORM].endpoints.set_status(request.match_info["path"], status))
    )


@routes.post(f"{_ENDPOINT}:picklist")
async def fetch_picklist(request: web.Request) -> web.Response:
    return json_reply(await request.app[PLATFORM].monitor.picklist(_endpoint(request), caller(request).name))


@routes.get(_ENDPOINT)
async def show_endpoint(request: web.Request) -> web.Response:
    return json_reply(_with_status(_endpoint(request)))


@routes.delete(_ENDPOINT)
async def delete_endpoint(request: web.Request) -> web.Response:
    request.app[PLATFORM].endpoints.delete(request.match_info["path"])
    return web.Response(status=204)


@routes.get("/api/api-endpoints")
@for_everyone
async def list_api_endpoints(request: web.Request) -> web.Response:
    user = caller(request)
    documents = [api.document() for api in request.app[PLATFORM].api_endpoints.visible_to(user)]
    public = ("name", "kind", "description", "parameters")
    return json_reply([{key: item[key] for key in item if user.admin or key in public} for item in documents])


@routes.post("/api/api-endpoints")
async def save_api_endpoint(request: web.Request) -> web.Response:
    return json_reply(request.app[PLATFORM].api_endpoints.save(await json_body(request)).document())


@routes.delete("/api/api-endpoints/{name}")
async def delete_api_endpoint(request: web.Request) -> web.Response:
    request.app[PLATFORM].api_endpoints.delete(request.match_info["name"])
    return web.Response(status=204)


def _accounts(request: web.Request) -> Any:
    return getattr(request.app[PLATFORM], request.match_info["section"])


def _endpoint(request: web.Request) -> Endpoint:
    return request.app[PLATFORM].endpoints.get(request.match_info["path"])


def _with_status(endpoint: Endpoint) -> Document:
    keys = ("id", "path", "actual_status", "checked_at", "check_error")
    return endpoint.document() | {key: getattr(endpoint, key) for key in keys}
