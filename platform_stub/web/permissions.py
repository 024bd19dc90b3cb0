"""Who is calling. Every handler is for admins unless it says otherwise, so a slip locks rather than opens."""

from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from platform_stub.auth.users import User
from platform_stub.errors import Forbidden

H = TypeVar("H", bound=Handler)
_CALLER = web.RequestKey("caller", User)
_FOR_EVERYONE: set[Handler] = set()


def for_everyone(handler: H) -> H:
    """Any logged-in user may call it; the handler itself limits what they reach."""
    _FOR_EVERYONE.add(handler)
    return handler


def admit(request: web.Request, user: User) -> None:
    request[_CALLER] = user
    is_routed = request.match_info.http_exception is None
    if is_routed and not user.admin and request.match_info.handler not in _FOR_EVERYONE:
        raise Forbidden("Only an admin may do this.")


def caller(request: web.Request) -> User:
    return request[_CALLER]


def account_owner(request: web.Request, owner: User) -> User:
    """Passwords and tokens are managed by their owner or an admin."""
    if not caller(request).admin and owner.id != caller(request).id:
        raise Forbidden("Only an admin may do this for another user.")
    return owner
