"""The web console: pages rendered on the server, over the same logic as the JSON API."""

from platform_stub.console import (
    access,
    connectors,
    endpoints,
    faults,
    requests,
    session,
    task_form,
    tasks,
    users,
)

ROUTES = (
    access.routes,
    connectors.routes,
    endpoints.routes,
    faults.routes,
    requests.routes,
    session.routes,
    task_form.routes,
    tasks.routes,
    users.routes,
)
