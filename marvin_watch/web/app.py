"""The addresses, and what answers at each."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.web import metrics, pages
from marvin_watch.web.actions import ACTIONS, Form
from marvin_watch.web.gate import Gate
from marvin_watch.web.night import night_of
from marvin_watch.web.projects import Look, Project

LARGEST_BODY, SECONDS_FOR_BODY = 2**15, 5
LOG_ENTRIES, LIVE_ENTRIES, MESSAGES_SHOWN = 500, 8, 3
WINDOWS = ("12h", "24h", "7d", "30d", "365d")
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


def application(projects: Mapping[str, Project], gate: Gate) -> Starlette:
    site = _Site(projects)
    routes = [
        Route("/", site.front),
        Route("/metrics", site.metrics),
        Route("/p/{project}", site.project),
        Route("/p/{project}/report.json", site.report),
        Route("/p/{project}/handoff", site.handoff),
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
        await (answer or self._app)(scope, receive, send_with_headers)


class _Site:
    def __init__(self, projects: Mapping[str, Project]) -> None:
        self._projects = projects

    async def front(self, request: Request) -> Response:
        if len(self._projects) == 1:
            return await self._morning(request, *self._projects.values())
        looks = sorted(await self._look_at_all(), key=lambda look: _URGENCY.index(look.mood))
        nights = [look.report and night_of(look.report) for look in looks]
        return self._page("projects", looks=list(zip(looks, nights, strict=True)))

    async def project(self, request: Request) -> Response:
        return await self._morning(request, self._named(request))

    async def report(self, request: Request) -> Response:
        since = request.query_params.get("since", "24h")
        report = await self._named(request).read(lambda marvin: marvin.report(since))
        return Response(report.model_dump_json(), media_type="application/json")

    async def handoff(self, request: Request) -> Response:
        project = self._named(request)
        return self._page("handoff", project=project, text=await project.read(lambda marvin: marvin.handoff()))

    async def log(self, request: Request) -> Response:
        project = self._named(request)
        try:
            log = await project.read(lambda marvin: marvin.logs(request.path_params["run"], LOG_ENTRIES))
        except MarvinError as error:
            raise HTTPException(404, str(error)) from None
        return self._page("log", project=project, log=log)

    async def metrics(self, _: Request) -> Response:
        return Response(metrics.exposition(await self._look_at_all()), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def act(self, name: str, request: Request) -> Response:
        project, form = self._named(request), await _form(request)
        return _message(request, 200, await project.act(lambda marvin: ACTIONS[name](marvin, form)))

    async def _morning(self, request: Request, project: Project) -> Response:
        if (since := request.query_params.get("since", "24h")) not in WINDOWS:
            raise HTTPException(400, f"Choose one of these for `since`: {', '.join(WINDOWS)}.")
        look, live, told = await project.look(since), None, []
        if report := look.report:
            with suppress(MarvinError):
                told = (await project.read(lambda marvin: marvin.told()))[-MESSAGES_SHOWN:]
                if report.runs and (run := report.runs[-1]).running:
                    live = await project.read(lambda marvin: marvin.logs(run.run, LIVE_ENTRIES))
        shown = {"look": look, "night": report and night_of(report), "live": live, "told": told}
        return self._page("morning", project=project, since=since, windows=WINDOWS, **shown)

    async def _look_at_all(self) -> list[Look]:
        return await asyncio.gather(*(project.look() for project in self._projects.values()))

    def _named(self, request: Request) -> Project:
        if project := self._projects.get(request.path_params["project"]):
            return project
        raise HTTPException(404, "No project of that name is served here.")

    def _page(self, name: str, **values: object) -> Response:
        return HTMLResponse(pages.render(name, several=len(self._projects) > 1, now=datetime.now(UTC), **values))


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


def _refusal(request: Request, error: HTTPException | MarvinError) -> Response:
    if isinstance(error, MarvinError):
        return _message(request, 400 if isinstance(error, UsageError) else 503, str(error))
    return _message(request, error.status_code, error.detail, error.headers)


def _message(request: Request, status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    """A page for a browser, and JSON for a program or for the page's own script."""
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"ok": status == 200, "message": text}, status, headers)
    return HTMLResponse(pages.render("message", status=HTTPStatus(status), text=text), status, headers)
