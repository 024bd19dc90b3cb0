"""The Tasks pages, with their runs, and the Mailbox."""

from aiohttp import web

from platform_stub.api.tasks import download_output, run_of
from platform_stub.api_endpoints.datasets import Slot
from platform_stub.console.pages import item_id, redirect, render
from platform_stub.console.task_form import NEXT_TIMES
from platform_stub.errors import Conflict, NotFound
from platform_stub.tasks.model import Task
from platform_stub.web.permissions import caller, for_everyone
from platform_stub.web.replies import ID, PLATFORM

routes = web.RouteTableDef()
routes.get(f"/tasks/runs/{ID}/output/{{number:[0-9]{{1,9}}}}", allow_head=False)(download_output)


@routes.get("/tasks")
@for_everyone
async def list_page(request: web.Request) -> web.Response:
    platform, user = request.app[PLATFORM], caller(request)
    tasks = [(task, platform.runs.recent(user, task, limit=1)) for task in platform.tasks.visible_to(user)]
    return render(request, "tasks", tasks=tasks)


@routes.get(f"/tasks/{ID}")
@for_everyone
async def detail_page(request: web.Request) -> web.Response:
    task = _task(request)
    later = (
        task.timing.upcoming(task.next_due, NEXT_TIMES - 1) if task.next_due and task.timing.repeating else []
    )
    times = [time.astimezone(task.zone) for time in (task.next_due, *later) if time]
    runs = request.app[PLATFORM].runs.recent(caller(request), task, limit=50)
    return render(request, "task", task=task, times=times, runs=runs)


@routes.post(f"/tasks/{ID}/run")
@for_everyone
async def run_now(request: web.Request) -> web.Response:
    return redirect(request, f"/tasks/runs/{request.app[PLATFORM].scheduler.run_by_hand(_task(request)).id}")


@routes.post(f"/tasks/{ID}/{{action:pause|resume}}")
@for_everyone
async def pause(request: web.Request) -> web.Response:
    request.app[PLATFORM].tasks.set_paused(_task(request), request.match_info["action"] == "pause")
    return redirect(request, f"/tasks/{item_id(request)}")


@routes.post(f"/tasks/{ID}/delete")
@for_everyone
async def delete(request: web.Request) -> web.Response:
    task = _task(request)
    try:
        request.app[PLATFORM].tasks.delete(task)
    except Conflict as error:
        return redirect(request, f"/tasks/{task.id}", str(error), "bad")
    return redirect(request, "/tasks", f"Deleted {task.name}.")


@routes.get(f"/tasks/runs/{ID}")
@for_everyone
async def run_page(request: web.Request) -> web.Response:
    platform, run, rows = request.app[PLATFORM], run_of(request), []
    for iteration in platform.runs.iterations(run):
        try:
            made = platform.queue.get(iteration.request_id or 0)
        except NotFound:
            made = None
        rows.append((iteration, made, platform.datasets.find(Slot.output(run.id, iteration.number))))
    return render(request, "run", run=run, rows=rows, api=platform.tasks.by_id(run.task_id).api)


@routes.post(f"/tasks/runs/{ID}/cancel")
@for_everyone
async def cancel(request: web.Request) -> web.Response:
    page = f"/tasks/runs/{item_id(request)}"
    try:
        request.app[PLATFORM].scheduler.cancel(run_of(request))
    except Conflict as error:
        return redirect(request, page, str(error), "bad")
    return redirect(request, page)


@routes.get("/mailbox")
async def mailbox_page(request: web.Request) -> web.Response:
    mailbox = request.app[PLATFORM].mailbox
    return render(request, "mailbox", messages=mailbox.recent(), server=mailbox.server)


def _task(request: web.Request) -> Task:
    return request.app[PLATFORM].tasks.by_id(item_id(request), caller(request))
