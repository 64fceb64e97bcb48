"""The service's routes."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import TypeVar

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from knowwhen.calibrator.calibrator import manifest_of
from knowwhen.calibrator.verdicts import score_fields, verdict_on
from knowwhen.chat.exchanges import Json
from knowwhen.errors import InputError
from knowwhen.records.fields import parse_text
from knowwhen.records.record import Record
from knowwhen.report.html.rendering import asset
from knowwhen.serving.errors import HttpError, json_response, refusal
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
from knowwhen.serving.service import Service, Visit
from knowwhen.version import __version__

Read = TypeVar("Read")

LARGEST_BODY_ON_THE_LOOP = 2**16
PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'"
)


def build_app(service: Service, proxy: Proxy | None, key: str | None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching = asyncio.create_task(service.keep_watch())
        yield
        watching.cancel()
        if proxy:
            await proxy.upstream.client.aclose()

    app = FastAPI(title="knowwhen", version=__version__, lifespan=lifespan, redoc_url=None)
    app.add_middleware(Gate, key=key, limits=service.limits, metrics=service.metrics)
    # The gate checks the key. This only gives the docs a place to type it.
    keyed = [Depends(HTTPBearer(auto_error=False))] if key else []
    page = (files("knowwhen.serving") / "page.html").read_text("utf-8")
    page = page.replace("/* page.css */", asset("page.css"))

    @app.exception_handler(HttpError)
    async def refused(_: Request, error: HttpError) -> Response:
        return error.response()

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        wants_proxy = not proxy and request.url.path.endswith(("/completions", "/models"))
        remedy = (
            "Start the service with --upstream." if wants_proxy else "See /docs for the routes."
        )
        message = f"There is no {request.method} {request.url.path[:200]}. {remedy}"
        return refusal(error.status_code, "no_such_route", message).response()

    @app.get("/", include_in_schema=False)
    async def try_it() -> Response:
        return HTMLResponse(page, headers={"content-security-policy": PAGE_POLICY})

    @app.get("/health")
    async def health() -> Response:
        """What is being served."""
        manifest = manifest_of(service.served.calibrator)
        guarantee: Json | None = None
        if certified := manifest.guarantee:
            guarantee = certified.model_dump(include={"max_risk", "delta", "threshold"})
            if certified.by_value:
                guarantee["by_value"] = {v: own.threshold for v, own in certified.by_value.items()}
        return json_response(
            {"status": "ok", "version": __version__, "calibrator": manifest.id}
            | {"method": manifest.method, "signals": list(manifest.signals), "guarantee": guarantee}
            | {"by": manifest.by_column, "cascade": manifest.cascade and manifest.cascade.budget}
            | {"policy": proxy and proxy.relay.policy.name, "needs_key": bool(key)}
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

        service.check_room(1)
        asked, records = await _read(request, read)
        service.check_room(len(records))
        visit = Visit(service, service.served, asked.explain)
        try:
            cases = await visit.open(records)
        except InputError as error:  # A column that only this calibrator reads.
            raise refusal(422, "invalid_field", str(error), "records") from None
        receipts = [{} for _ in cases] if asked.trial else await visit.keep(cases)
        results = [
            score_fields(verdict_on(case, visit.manifest.guarantee), explain=asked.explain)
            | receipt
            for case, receipt in zip(cases, receipts, strict=True)
        ]
        return json_response({"results": results, "calibrator": visit.served.id})

    @app.post(
        "/v1/feedback", dependencies=keyed, openapi_extra=documented(Feedback.model_json_schema())
    )
    async def feedback(request: Request) -> Response:
        """Mark a logged answer right or wrong."""
        given = await _read(request, lambda body: parsed(Feedback, body))
        if service.log is None:
            raise refusal(409, "no_log", "There is no log to mark. Start the service with --log.")
        try:
            is_found = await asyncio.to_thread(service.label, parse_text(given.id), given.correct)
        except (InputError, OSError):
            message = "The log cannot be changed. It may be read-only, or rewritten by hand."
            raise refusal(503, "log_failed", message) from None
        if not is_found:
            raise refusal(404, "unknown_id", "No row of the log has this 'id'.", "id")
        return json_response(given.model_dump())

    if proxy:
        like_openais = documented({"type": "object", "required": ["model", "messages"]})

        @app.post("/v1/chat/completions", dependencies=keyed, openapi_extra=like_openais)
        async def chat(request: Request) -> Response:
            """OpenAI's route. The response also has `confidence` and `knowwhen`."""
            return await proxy.chat(request, await _read(request, decoded), service)

        @app.get("/v1/models", dependencies=keyed)
        async def models(request: Request) -> Response:
            """The upstream's models."""
            return await proxy.models(request)

    return app


async def _read(request: Request, read: Callable[[bytes], Read]) -> Read:
    body: bytes = request.scope["body"]  # The gate has read it.
    is_small = len(body) <= LARGEST_BODY_ON_THE_LOOP
    return read(body) if is_small else await asyncio.to_thread(read, body)
