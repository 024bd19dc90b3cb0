"""The Users pages: users, groups and tokens."""

import asyncio

from aiohttp import web

from platform_stub.auth.users import User
from platform_stub.console.forms import Form
from platform_stub.console.pages import item_id, redirect, render
from platform_stub.console.session import logged_in
from platform_stub.errors import Conflict, StubError, about
from platform_stub.web.permissions import account_owner, caller, for_everyone
from platform_stub.web.replies import ID, PLATFORM

routes = web.RouteTableDef()
_USER = "/users/user/{name}"


@routes.get("/users")
@routes.post("/users")
async def list_page(request: web.Request) -> web.Response:
    platform, form = request.app[PLATFORM], Form()
    if request.method == "POST":
        form = await Form.read(request)
        try:
            document = {
                "name": form.new_name((user.name for user in platform.users.all()), "a user"),
                "password": form.raw("password"),
                "admin": bool(form.get("admin")),
            }
            added = platform.users.save(await asyncio.to_thread(platform.users.hashed_ahead, document))
            return redirect(request, "/users", f"Added {added.name}.")
        except StubError as error:
            form.refused(error)
    return render(request, "users", form, users=platform.users.all(), groups=platform.groups.all())


@routes.get("/users/group")
@routes.post("/users/group")
@routes.get("/users/group/{name}")
@routes.post("/users/group/{name}")
async def group_page(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    old = platform.groups.get(request.match_info["name"]) if "name" in request.match_info else None
    form = Form(old.document() if old else {})
    if request.method == "POST":
        form = await Form.read(request)
        try:
            taken = (group.name for group in platform.groups.all())
            name = old.name if old else form.new_name(taken, "a group")
            platform.groups.save({"name": name, "members": form.all("members")})
            return redirect(request, "/users", f"Saved {name}.")
        except StubError as error:
            form.refused(error)
    return render(request, "group", form, old=old, names=[user.name for user in platform.users.all()])


@routes.post("/users/{kind:user|group}/{name}/delete")
async def delete(request: web.Request) -> web.Response:
    platform, name = request.app[PLATFORM], request.match_info["name"]
    try:
        (platform.users if request.match_info["kind"] == "user" else platform.groups).delete(name)
    except Conflict as error:
        return redirect(request, "/users", str(error), "bad")
    return redirect(request, "/users", f"Deleted {name}.")


@routes.get(_USER)
@for_everyone
async def user_page(request: web.Request) -> web.Response:
    return _user_page(request, Form())


@routes.post(f"{_USER}/role")
async def change_role(request: web.Request) -> web.Response:
    owner = _owner(request)
    request.app[PLATFORM].users.save(
        {"name": owner.name, "admin": bool((await Form.read(request)).get("admin"))}
    )
    return redirect(request, f"/users/user/{owner.name}")


@routes.post(f"{_USER}/password")
@for_everyone
async def change_password(request: web.Request) -> web.Response:
    users, owner, form = request.app[PLATFORM].users, _owner(request), await Form.read(request)
    try:
        if owner.has_password and not caller(request).admin:
            with about("current"):
                await asyncio.to_thread(users.log_in, owner.name, form.raw("current"))
        await asyncio.to_thread(users.set_password, owner.name, form.raw("password"))
    except StubError as error:
        return _user_page(request, form.refused(error))
    reply = redirect(request, f"/users/user/{owner.name}", "The password is changed.")
    return logged_in(request, owner, reply) if owner.id == caller(request).id else reply


@routes.post(f"{_USER}/tokens")
@for_everyone
async def issue_token(request: web.Request) -> web.Response:
    label = (await Form.read(request)).get("label")
    return _user_page(request, Form(), request.app[PLATFORM].tokens.issue(_owner(request), "api", label))


@routes.post(f"{_USER}/tokens/{ID}/revoke")
@for_everyone
async def revoke_token(request: web.Request) -> web.Response:
    owner = _owner(request)
    request.app[PLATFORM].tokens.revoke(owner, item_id(request))
    return redirect(request, f"/users/user/{owner.name}", "The token is revoked.")


def _user_page(request: web.Request, form: Form, new_token: str = "") -> web.Response:
    owner = _owner(request)
    return render(
        request, "user", form, owner=owner, tokens=request.app[PLATFORM].tokens.of(owner), new_token=new_token
    )


def _owner(request: web.Request) -> User:
    return account_owner(request, request.app[PLATFORM].users.get(request.match_info["name"]))
