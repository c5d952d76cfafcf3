"""The addresses, and what answers at each."""

import asyncio
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from hypercorn.asyncio import serve as hypercorn
from hypercorn.config import Config
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from marvin_watch import Marvin
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.base.secrets import masked
from marvin_watch.base.times import parse_duration
from marvin_watch.snapshots.diff import ChangedFile
from marvin_watch.web import diffs, pages, projects
from marvin_watch.web.actions import ACTIONS, Form, fingerprint
from marvin_watch.web.gate import Gate
from marvin_watch.web.night import night_of
from marvin_watch.web.projects import Look, Project

LARGEST_BODY, SECONDS_FOR_BODY = 2**15, 5
LOG_ENTRIES, LIVE_ENTRIES, LARGEST_CHANGES = 500, 8, 4
SECONDS_FOR_COUNTS = 2
WINDOWS = ("12h", "24h", "7d", "30d", "1y")
_URGENCY = ("trouble", "attention", "well", "quiet")
_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; style-src 'self' {pages.STYLE_HASH}; script-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "referrer-policy": "same-origin",  # With none at all, a browser would hide the Origin of our own forms.
    "x-content-type-options": "nosniff",
}

ADDRESS = "127.0.0.1"


def application(projects: Mapping[str, Project], gate: Gate) -> Starlette:
    site = _Site(projects)
    routes = [
        Route("/", site.front),
        Route("/metrics", site.metrics),
        Route("/p/{project}", site.project),
        Route("/p/{project}/report.json", site.report),
        Route("/p/{project}/handoff", site.handoff),
        Route("/p/{project}/diff", site.diff),
        Route("/p/{project}/undo", site.undo),
        Route("/p/{project}/runs/{run}", site.log),
        *(Route(f"/p/{{project}}/{name}", partial(site.act, name), methods=["POST"]) for name in ACTIONS),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    refusals: Any = {HTTPException: _refusal, MarvinError: _refusal}
    app = Starlette(routes=routes, middleware=[Middleware(_Guarded, gate)], exception_handlers=refusals)
    app.router.redirect_slashes = False  # Behind a proxy, a redirect would name the wrong scheme.
    return app


class _Guarded:
    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app, self._gate = app, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                ours = [(name.encode(), value.encode()) for name, value in _HEADERS.items()]
                message["headers"] = [*message["headers"], *ours]
            await send(message)

        if scope["type"] != "http":
            await (
                self._app(scope, receive, send) if scope["type"] == "lifespan" else send({"type": "websocket.close"})
            )
            return
        request = Request(scope)
        try:
            answer = self._gate.admit(request)
        except HTTPException as refusal:
            answer = _refusal(request, refusal)
        scope = {**scope, "path": scope["path"].rstrip("/") or "/"}
        await (answer or self._app)(scope, receive, send_with_headers)


class _Counts(NamedTuple):
    files: int
    added: int
    removed: int
    largest: list[ChangedFile]


class _Site:
    def __init__(self, projects: Mapping[str, Project]) -> None:
        self._projects = projects

    async def front(self, request: Request) -> Response:
        if len(self._projects) == 1:
            return await self._morning(request, *self._projects.values())
        looks = sorted(await self._look_at_all(), key=lambda look: _URGENCY.index(look.mood))
        nights = [look.report and night_of(look.report) for look in looks]
        return self._page("projects", request, looks=list(zip(looks, nights, strict=True)))

    async def project(self, request: Request) -> Response:
        return await self._morning(request, self._named(request))

    async def report(self, request: Request) -> Response:
        since = _since(request)
        report = await self._named(request).read(lambda marvin: marvin.report(since))
        return Response(report.model_dump_json(), media_type="application/json")

    async def handoff(self, request: Request) -> Response:
        project = self._named(request)
        text = await project.read(lambda marvin: marvin.handoff(as_successor=True))
        return self._page("handoff", request, project=project, text=text)

    async def diff(self, request: Request) -> Response:
        project, task, number = self._named(request), _number(request, "task"), _number(request, "page") or 1

        def lay_out(marvin: Marvin) -> dict[str, object]:
            runs = request.query_params.getlist("run") if task is None else _runs_of(marvin, task)
            changed = marvin.changes(*runs)
            sections, last = diffs.page_of(changed.files, number)
            return {"asked": runs, "changed": changed, "sections": sections, "last": last}

        try:
            laid_out = await project.act(lay_out)
        except MarvinError as error:
            return await self._no_such_run(request, project, error)
        size = diffs.LINES_ON_A_PAGE
        return self._page("diff", request, project=project, task=task, number=number, size=size, **laid_out)

    async def undo(self, request: Request) -> Response:
        """It shows what would change, and changes nothing."""
        project, run = self._named(request), request.query_params.get("run", "")
        try:
            undo = await project.act(lambda marvin: marvin.undo(run or None, confirm=lambda _: False))
        except MarvinError as error:
            return self._page("undo", request, project=project, undo=None, fault=str(error))
        return self._page("undo", request, project=project, undo=undo, run=run, plan=fingerprint(undo))

    async def log(self, request: Request) -> Response:
        project, run = self._named(request), request.path_params["run"]
        start, before = _number(request, "from"), _number(request, "before")
        try:
            log = await project.read(lambda marvin: marvin.log_page(run, LOG_ENTRIES, start, before))
        except MarvinError as error:
            return await self._no_such_run(request, project, error)
        return self._page("log", request, project=project, log=log, follows=log.running and before is None)

    async def metrics(self, _: Request) -> Response:
        return Response(projects.exposition(await self._look_at_all()), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def act(self, name: str, request: Request) -> Response:
        """A form with a `once` is acted on one time, however often it is sent."""
        project, form = self._named(request), await _form(request)
        key = sha256(repr((name, sorted(form.items()))).encode()).hexdigest()[:20]
        try:
            words = await project.act(lambda marvin: ACTIONS[name](marvin, form), key if "once" in form else None)
        except MarvinError as error:
            return _refusal(request, error, form)
        if _is_browser(request) and "once" in form:  # To a page that can be reloaded.
            query = {"since": form["since"]} if "since" in form else {}
            return RedirectResponse(f"{project.url}?{urlencode(query | {'done': key})}", 303)
        return _message(request, 200, words)

    async def _morning(self, request: Request, project: Project) -> Response:
        look, live, told, counts = await project.look(_since(request)), None, [], None
        runs = look.report.runs if look.report else ()
        night = look.report and night_of(look.report)
        if look.report:
            with suppress(MarvinError):
                told = await project.read(lambda marvin: marvin.told())
                if runs and runs[-1].running:
                    live = await project.read(lambda marvin: marvin.log_page(runs[-1].run, LIVE_ENTRIES))
                elif runs:
                    counts = await project.act(_counts, f"counts until {runs[-1].run}", SECONDS_FOR_COUNTS)
        answer = project.answer_to(request.query_params.get("done", ""))
        return self._page(
            "morning",
            request,
            project=project,
            since=request.query_params.get("since", "24h"),
            windows=WINDOWS,
            look=look,
            night=night,
            story=pages.stretch_of(night.story if night else (), _number(request, "story") or 1),
            runs=pages.stretch_of(runs, _number(request, "runs") or 1),
            live=live,
            told=told,
            counts=counts,
            answer=answer if isinstance(answer, str) else "",
        )

    async def _no_such_run(self, request: Request, project: Project, error: MarvinError) -> Response:
        if not _is_browser(request):
            return _message(request, 404, str(error))
        report = (await project.look("30d")).report
        runs = report.runs[-pages.LISTED :] if report else ()
        return self._page("missing", request, 404, project=project, text=error.cause, runs=runs)

    async def _look_at_all(self) -> list[Look]:
        return await asyncio.gather(*(project.look() for project in self._projects.values()))

    def _named(self, request: Request) -> Project:
        if project := self._projects.get(request.path_params["project"]):
            return project
        raise HTTPException(404, "No project of that name is served here.")

    def _page(self, name: str, request: Request, status: int = 200, /, **values: object) -> Response:
        def here(**changes: object) -> str:
            """This address, with another query."""
            kept = [(key, value) for key, value in request.query_params.multi_items() if key not in (*changes, "done")]
            return "?" + urlencode([*kept, *((key, value) for key, value in changes.items() if value is not None)])

        several, now = len(self._projects) > 1, datetime.now(UTC)
        return HTMLResponse(pages.render(name, several=several, now=now, here=here, **values), status)


def _runs_of(marvin: Marvin, task: int) -> list[str]:
    if runs := [run for each in marvin.queue().tasks if each.id == task for run in each.runs]:
        return runs
    raise MarvinError(f"No successor has worked on a task {task} here.")


def _counts(marvin: Marvin) -> _Counts:
    changed = marvin.changes()
    largest = sorted(changed.files, key=lambda file: -(file.added or 0) - (file.removed or 0))[:LARGEST_CHANGES]
    return _Counts(len(changed.files), changed.added, changed.removed, [file._replace(hunks="") for file in largest])


def _since(request: Request) -> str:
    since = request.query_params.get("since", "24h").strip()
    since = "365d" if since == "1y" else since
    with suppress(ValueError):
        if parse_duration(since):
            return since
    raise HTTPException(400, f"That is no length of time up to a year. Try one such as {', '.join(WINDOWS)}.")


def _number(request: Request, name: str) -> int | None:
    text = request.query_params.get(name)
    if text is not None and not (text.isdecimal() and len(text) < 19):
        raise HTTPException(400, f"In this address, `{name}` must be a whole number.")
    return None if text is None else int(text)


async def _form(request: Request) -> Form:
    too_large = HTTPException(413, f"That is too long. A request holds at most {LARGEST_BODY:,} bytes.")
    if int(request.headers.get("content-length", "0")) > LARGEST_BODY:
        raise too_large
    body = b""
    try:
        async with asyncio.timeout(SECONDS_FOR_BODY):
            async for chunk in request.stream():
                body += chunk
                if len(body) > LARGEST_BODY:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request did not arrive whole.") from None
    if body and not request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        raise HTTPException(415, "Send a form, as `curl --data-urlencode` does.")
    try:
        return dict(parse_qsl(body.decode(), keep_blank_values=True, errors="strict"))
    except ValueError:
        raise HTTPException(400, "That is not UTF-8 text.") from None


def _refusal(request: Request, error: HTTPException | MarvinError, form: Form | None = None) -> Response:
    if isinstance(error, MarvinError):
        return _message(request, 400 if isinstance(error, UsageError) else 503, str(error), form=form)
    return _message(request, error.status_code, error.detail, error.headers)


def _message(
    request: Request, status: int, text: str, headers: Mapping[str, str] | None = None, form: Form | None = None
) -> Response:
    """A page for a browser, and JSON for a program or for the page's own script. The page gives back what was typed."""
    if not _is_browser(request):
        return JSONResponse({"ok": status == 200, "message": masked(text)}, status, headers)
    page = pages.render("message", status=HTTPStatus(status), text=text, form=form or {})
    return HTMLResponse(page, status, headers)


def _is_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


# Listening, on loopback alone.


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        cause = f"Port {port} cannot be opened: {os.strerror(error.errno or 0)}."
        raise MarvinError(cause, "Choose another with --port; 0 takes any free one.") from None


def serve(app: Starlette, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM. There is no access log: the first address holds the token."""
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.loglevel, config.include_server_header, config.graceful_timeout = "WARNING", False, 1
    asyncio.run(hypercorn(app, config))  # type: ignore[arg-type]
