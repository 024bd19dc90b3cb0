"""Tasks, their runs, and the mailbox."""

import re

from aiohttp import web

from platform_stub.api.data import stream
from platform_stub.api_endpoints.datasets import Slot
from platform_stub.documents import Document, Fields
from platform_stub.errors import Invalid, NotFound
from platform_stub.tasks.model import Task
from platform_stub.tasks.runs import Run
from platform_stub.times import parse_time
from platform_stub.web.permissions import caller, for_everyone
from platform_stub.web.replies import ID, PLATFORM, json_body, json_reply, wait_if_asked

routes = web.RouteTableDef()
_TASK = "/api/tasks/{name:[^/]+}"


@routes.get("/api/tasks")
@for_everyone
async def list_tasks(request: web.Request) -> web.Response:
    return json_reply([_described(task) for task in request.app[PLATFORM].tasks.visible_to(caller(request))])


@routes.post("/api/tasks")
@for_everyone
async def save_task(request: web.Request) -> web.Response:
    return json_reply(_described(request.app[PLATFORM].tasks.save(await json_body(request), caller(request))))


@routes.delete(_TASK)
@for_everyone
async def delete_task(request: web.Request) -> web.Response:
    request.app[PLATFORM].tasks.delete(_task(request))
    return web.Response(status=204)


@routes.post(f"{_TASK}/{{action:pause|resume}}")
@for_everyone
async def pause_task(request: web.Request) -> web.Response:
    paused = request.match_info["action"] == "pause"
    return json_reply(_described(request.app[PLATFORM].tasks.set_paused(_task(request), paused)))


@routes.post(f"{_TASK}/runs")
@for_everyone
async def start_run(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    due = Fields(await json_body(request), ["due"]).text("due")
    run = platform.scheduler.run_by_hand(_task(request), parse_time(due, "due") if due else None)
    return json_reply(platform.runs.document(run), status=201)


@routes.get("/api/runs")
@for_everyone
async def list_runs(request: web.Request) -> web.Response:
    platform, user = request.app[PLATFORM], caller(request)
    task = platform.tasks.get(request.query["task"], user) if "task" in request.query else None
    limit = request.query.get("limit", "100")
    if not re.fullmatch(r"[0-9]{1,5}", limit):
        raise Invalid("expected a number below 100,000", "limit")
    return json_reply([platform.runs.document(run) for run in platform.runs.recent(user, task, int(limit))])


@routes.get(f"/api/runs/{ID}")
@for_everyone
async def show_run(request: web.Request) -> web.Response:
    runs = request.app[PLATFORM].runs
    await wait_if_asked(request, runs.changed, lambda: run_of(request).is_final)
    return json_reply(runs.document(run_of(request)))


@routes.post(f"/api/runs/{ID}/cancel")
@for_everyone
async def cancel_run(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    platform.scheduler.cancel(run_of(request))
    return json_reply(platform.runs.document(run_of(request)))


@routes.get(f"/api/runs/{ID}/output/{{number:[0-9]{{1,9}}}}", allow_head=False)
async def download_output(request: web.Request) -> web.StreamResponse:
    run, number = run_of(request), int(request.match_info["number"])
    if output := request.app[PLATFORM].datasets.find(Slot.output(run.id, number)):
        return await stream(request, output, f"run-{run.id}-{number}")
    raise NotFound(f"No output is kept for iteration {number} of run {run.id}.")


@routes.get("/api/mail")
async def list_mail(request: web.Request) -> web.Response:
    return json_reply(request.app[PLATFORM].mailbox.recent())


def run_of(request: web.Request) -> Run:
    return request.app[PLATFORM].runs.get(int(request.match_info["id"]), caller(request))


def _task(request: web.Request) -> Task:
    return request.app[PLATFORM].tasks.get(request.match_info["name"], caller(request))


def _described(task: Task) -> Document:
    return task.document() | {"id": task.id, "next_due": task.next_due}
