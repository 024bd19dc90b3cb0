"""Requests, certificates and faults."""

from dataclasses import asdict

from aiohttp import web

from platform_stub.auth.certificates import read_certificate
from platform_stub.documents import Fields
from platform_stub.errors import Invalid, NotFound, about
from platform_stub.odata import service
from platform_stub.odata.model import Model
from platform_stub.requests.queue import DEFAULT_CONNECTOR, FINAL, NewRequest
from platform_stub.times import parse_time
from platform_stub.web.permissions import caller
from platform_stub.web.replies import ID, PLATFORM, download, json_body, json_reply, wait_if_asked

routes = web.RouteTableDef()


@routes.get(service.ROUTE)
async def read_object(request: web.Request) -> web.Response:
    return service.read(request, request.app[PLATFORM].database, Model(), connectors=None)


@routes.post(service.ROUTE)
async def create_entity(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    body = await json_body(request)
    return service.create(request, body, platform.database, platform.queue, caller(request).name)


@routes.patch(service.ROUTE)
async def update_entity(request: web.Request) -> web.Response:
    return service.update(request, await json_body(request), request.app[PLATFORM].queue)


@routes.delete(service.ROUTE)
async def delete_entity(request: web.Request) -> web.Response:
    return service.delete(request, request.app[PLATFORM].queue)


@routes.post("/api/requests")
async def queue_requests(request: web.Request) -> web.Response:
    """All of them, or none."""
    new = []
    for number, item in enumerate(Fields(await json_body(request), ["requests"]).items("requests"), 1):
        with about(f"requests.{number}"):
            new.append(_new_request(item))
    return json_reply({"ids": request.app[PLATFORM].queue.add(new, caller(request).name)}, status=201)


@routes.get(f"/api/requests/{ID}")
async def show_request(request: web.Request) -> web.Response:
    platform, request_id = request.app[PLATFORM], int(request.match_info["id"])
    await wait_if_asked(request, platform.queue.changed, lambda: platform.queue.get(request_id).is_final)
    found = platform.queue.get(request_id)
    return json_reply(
        {
            **asdict(found),
            "result_files": platform.files.result_names(found),
            "is_final": found.is_final,
            "statuses": platform.importer.rows(found.id),
        }
    )


@routes.post(f"/api/requests/{ID}/close")
async def close_request(request: web.Request) -> web.Response:
    status = Fields(await json_body(request), ["status"]).choice("status", FINAL, "Cancelled")
    request.app[PLATFORM].queue.close(int(request.match_info["id"]), status)
    return web.Response(status=204)


@routes.delete(f"/api/requests/{ID}")
async def delete_request(request: web.Request) -> web.Response:
    request.app[PLATFORM].queue.delete(int(request.match_info["id"]))
    return web.Response(status=204)


@routes.get(f"/api/requests/{ID}/files/{{name}}")
async def download_result(request: web.Request) -> web.StreamResponse:
    platform = request.app[PLATFORM]
    found = platform.queue.get(int(request.match_info["id"]))
    name = request.match_info["name"]
    if name not in platform.files.result_names(found):
        raise NotFound(f"Request {found.id} has no result file {name}.")
    file = platform.files.result(found, name)
    return download(file.path, file.name)


@routes.get("/api/certificates")
async def list_certificates(request: web.Request) -> web.Response:
    return json_reply(request.app[PLATFORM].certificates.all())


@routes.post("/api/certificates")
async def register_certificate(request: web.Request) -> web.Response:
    fields = Fields(await json_body(request), ("certificate", "connector"))
    certificate = read_certificate(fields.required("certificate").encode())
    connector = fields.text("connector", DEFAULT_CONNECTOR)
    return json_reply(request.app[PLATFORM].certificates.register(certificate, connector), status=201)


@routes.delete("/api/certificates/{fingerprint}")
async def remove_certificate(request: web.Request) -> web.Response:
    request.app[PLATFORM].certificates.remove(request.match_info["fingerprint"])
    return web.Response(status=204)


@routes.get("/api/faults")
@routes.patch("/api/faults")
@routes.delete("/api/faults")
async def switch_faults(request: web.Request) -> web.Response:
    faults = request.app[PLATFORM].faults
    if request.method == "PATCH":
        faults.set(await json_body(request, fraction=float))
    elif request.method == "DELETE":
        faults.clear()
    return json_reply(faults.describe())


def _new_request(item: object) -> NewRequest:
    fields = Fields(item, ("query", "parameters", "at", "connector"))
    parameters = fields.raw("parameters") or ""
    if not isinstance(parameters, str | dict):
        raise Invalid("expected an object or a string", "parameters")
    at = parse_time(fields.text("at"), "at") if fields.text("at") else None
    return NewRequest(fields.required("query"), parameters, at, fields.text("connector", DEFAULT_CONNECTOR))
