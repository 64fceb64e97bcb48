"""The service's web application, with its routes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import TypeVar

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from knowwhen.calibrator.calibrator import manifest_of
from knowwhen.calibrator.guarantee import Guarantee
from knowwhen.calibrator.summary import judge_caveat
from knowwhen.chat.apis.interface import ChatApi, Json
from knowwhen.chat.apis.registry import CHAT_APIS
from knowwhen.chat.scoring import Finished
from knowwhen.errors import InputError
from knowwhen.records.fields import parse_text
from knowwhen.records.record import Record
from knowwhen.report.html.rendering import asset
from knowwhen.serving.connections import report_loop_error
from knowwhen.serving.errors import HttpError, json_response
from knowwhen.serving.middleware import Gate
from knowwhen.serving.proxy import Proxy
from knowwhen.serving.schemas import (
    Feedback,
    ScoreRequest,
    ScoreResponse,
    decoded,
    documented,
    parsed,
    records_in,
)
from knowwhen.serving.service import Service, ServiceScoring
from knowwhen.version import __version__

ParsedBody = TypeVar("ParsedBody")

LARGEST_BODY_ON_THE_LOOP = 2**16
# These write no answer, and open nothing that is stored in the upstream's account.
PASSED_ROUTES = ("/embeddings", "/moderations")
PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'"
)


def build_app(service: Service, proxy: Proxy | None, key: str | None) -> FastAPI:
    """Return the application. With a proxy, it also has a route for each chat API."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_exception_handler(report_loop_error)
        polling = asyncio.create_task(service.poll())
        yield
        polling.cancel()
        if proxy:
            await proxy.close()

    app = FastAPI(title="knowwhen", version=__version__, lifespan=lifespan, redoc_url=None)
    app.add_middleware(Gate, key=key, limits=service.limits, metrics=service.metrics)
    # The gate checks the key. This only gives the docs a place to type it.
    keyed = [Depends(HTTPBearer(auto_error=False))] if key else []
    page = (files("knowwhen.serving") / "page.html").read_text("utf-8")
    page = page.replace("/* page.css */", asset("page.css"))

    @app.exception_handler(HttpError)
    async def refused(request: Request, error: HttpError) -> Response:
        return error.response(request.url.path)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path = request.url.path
        proxied = ("/completions", "/models", *PASSED_ROUTES, *(api.route for api in CHAT_APIS))
        wants_proxy = not proxy and path.endswith(proxied)
        remedy = (
            "Start the service with --upstream." if wants_proxy else "See /docs for the routes."
        )
        message = f"There is no {request.method} {path[:200]}. {remedy}"
        return HttpError(error.status_code, "no_such_route", message).response(path)

    @app.get("/", include_in_schema=False)
    async def try_it() -> Response:
        return HTMLResponse(page, headers={"content-security-policy": PAGE_POLICY})

    @app.get("/health")
    async def health() -> Response:
        """What is being served."""
        manifest = manifest_of(service.served.calibrator)
        guarantee = manifest.guarantee and _described(manifest.guarantee)
        return json_response(
            {"status": "ok", "version": __version__, "calibrator": manifest.id}
            | {"method": manifest.method, "signals": list(manifest.signals), "guarantee": guarantee}
            | ({"max_loss": routing.max_loss} if (routing := manifest.loss_guarantee) else {})
            | {"by": manifest.by_column, "cascade": manifest.cascade and manifest.cascade.budget}
            | {"policy": proxy and proxy.policy.name, "needs_key": bool(key)}
            | {"calibrated": manifest.calibrated, "promise": service.promise()}
        )

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counters and the drift gauges, for Prometheus."""
        text = service.metrics.text(await asyncio.to_thread(service.drift), service.waiting)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    @app.post(
        "/v1/score",
        response_model=ScoreResponse,
        dependencies=keyed,
        openapi_extra=documented(ScoreRequest.model_json_schema()),
    )
    async def score(request: Request) -> Response:
        """Give each record its probability of being right, in order."""

        def read(body: bytes) -> tuple[ScoreRequest, list[Record]]:
            asked = parsed(ScoreRequest, body)
            return asked, records_in(asked, service.limits.max_batch)

        service.check_queue(1)
        asked, records = await _read(request, read)
        service.check_queue(len(records))
        scoring = ServiceScoring(service, explain=asked.explain)
        try:
            cases = await scoring.score(records)
        except InputError as error:  # A column that only this calibrator reads.
            raise HttpError(422, "invalid_field", str(error), "records") from None
        answers = list(map(Finished.of, cases))
        receipts = [{} for _ in answers] if asked.trial else await scoring.keep(answers)
        results = [
            answer.reply_fields(explain=asked.explain) | receipt
            for answer, receipt in zip(answers, receipts, strict=True)
        ]
        reply: Json = {"results": results, "calibrator": scoring.manifest.id}
        if judge := scoring.manifest.judge:
            reply["judge"] = judge
        return json_response(reply)

    @app.post(
        "/v1/feedback", dependencies=keyed, openapi_extra=documented(Feedback.model_json_schema())
    )
    async def feedback(request: Request) -> Response:
        """Mark a logged answer right or wrong."""
        given = await _read(request, lambda body: parsed(Feedback, body))
        if service.log is None:
            raise HttpError(409, "no_log", "There is no log to mark. Start the service with --log.")
        try:
            rows = await asyncio.to_thread(service.label, parse_text(given.id), given.correct)
        except (InputError, OSError):
            message = "The log cannot be changed. It may be read-only, or rewritten by hand."
            raise HttpError(503, "log_failed", message) from None
        if not rows:
            raise HttpError(404, "unknown_id", "No row of the log has this 'id'.", "id")
        shared = "Several rows of the log have this 'id', and only the newest is labelled."
        return json_response(given.model_dump() | ({"warning": shared} if rows > 1 else {}))

    if proxy:
        for api in CHAT_APIS:
            app.post(
                f"/v1{api.route}",
                description=f"{api.provider}'s route. The response also has `confidence` and "
                "`knowwhen`, which says whether the decision is `guaranteed`, or else "
                "`not_guaranteed_because`.",
                dependencies=keyed,
                openapi_extra=documented({"type": "object", "required": api.required_fields}),
            )(_chat_route(api, proxy, service))

        @app.get("/v1/models", dependencies=keyed)
        async def models(request: Request) -> Response:
            """The upstream's models."""
            return await proxy.pass_on("/models", request)

        for route in PASSED_ROUTES:
            app.post(f"/v1{route}", description="The upstream's own.", dependencies=keyed)(
                _passed_route(route, proxy)
            )

    return app


def _described(guarantee: Guarantee) -> Json:
    """Return a guarantee as `/health` gives it."""
    described = guarantee.model_dump(include={"max_risk", "delta"}) | _thresholds(guarantee)
    if guarantee.other_patterns:
        described["other_patterns"] = list(map(_thresholds, guarantee.other_patterns))
    if guarantee.judge:
        described |= {"judge": guarantee.judge, "caveat": judge_caveat(guarantee.judge)}
    return described


def _thresholds(pattern: Guarantee) -> Json:
    """Return the thresholds for rows that lack one set of signals."""
    thresholds: Json = {"threshold": pattern.threshold}
    if pattern.by_value:
        thresholds["by_value"] = {value: part.threshold for value, part in pattern.by_value.items()}
    if pattern.missing is not None:
        thresholds["missing_signals"] = sorted(pattern.missing)
    return thresholds


def _chat_route(
    api: ChatApi, proxy: Proxy, service: Service
) -> Callable[[Request], Awaitable[Response]]:
    async def chat(request: Request) -> Response:
        return await proxy.chat(api, request, await _read(request, decoded), service)

    return chat


def _passed_route(route: str, proxy: Proxy) -> Callable[[Request], Awaitable[Response]]:
    async def passed_on(request: Request) -> Response:
        return await proxy.pass_on(route, request, await _read(request, decoded))

    return passed_on


async def _read(request: Request, read: Callable[[bytes], ParsedBody]) -> ParsedBody:
    """Parse a request's body, in a thread if it is large enough to hold up other requests."""
    body: bytes = request.scope["body"]  # The gate has read it.
    is_small = len(body) <= LARGEST_BODY_ON_THE_LOOP
    return read(body) if is_small else await asyncio.to_thread(read, body)
