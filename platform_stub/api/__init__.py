"""The JSON API. A handler is for admins unless it is marked `for_everyone`."""

from platform_stub.api import accounts, data, definitions, requests, tasks

ROUTES = (accounts.routes, data.routes, definitions.routes, requests.routes, tasks.routes)
