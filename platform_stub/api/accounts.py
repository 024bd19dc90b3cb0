"""API tokens and login links."""

from aiohttp import web

from platform_stub.auth.users import User
from platform_stub.documents import Fields
from platform_stub.web.permissions import account_owner, for_everyone
from platform_stub.web.replies import ID, PLATFORM, json_body, json_reply

routes = web.RouteTableDef()


@routes.get("/api/users/{name}/tokens")
@for_everyone
async def list_tokens(request: web.Request) -> web.Response:
    return json_reply(request.app[PLATFORM].tokens.of(_owner(request)))


@routes.post("/api/users/{name}/tokens")
@for_everyone
async def issue_token(request: web.Request) -> web.Response:
    label = Fields(await json_body(request), ["label"]).text("label")
    return json_reply(
        {"token": request.app[PLATFORM].tokens.issue(_owner(request), "api", label)}, status=201
    )


@routes.delete(f"/api/users/{{name}}/tokens/{ID}")
@for_everyone
async def revoke_token(request: web.Request) -> web.Response:
    request.app[PLATFORM].tokens.revoke(_owner(request), int(request.match_info["id"]))
    return web.Response(status=204)


@routes.post("/api/users/{name}/login-link")
async def issue_login_link(request: web.Request) -> web.Response:
    token = request.app[PLATFORM].tokens.issue(_owner(request), "link")
    return json_reply({"path": f"/login?token={token}"}, status=201)


def _owner(request: web.Request) -> User:
    return account_owner(request, request.app[PLATFORM].users.get(request.match_info["name"]))
