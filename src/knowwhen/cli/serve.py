from pathlib import Path
from typing import Annotated

import typer

from knowwhen import serving
from knowwhen.cli.options import CalibratorFolder, MovedEncoder, given, option, switch
from knowwhen.cli.output import say
from knowwhen.errors import InputError, check_extra, flag_name
from knowwhen.models import DEFAULT_KEY_VARIABLE

PROXY, POLICY, LOG, LIMITS = "The chat proxy", "Its policy", "The log", "Limits"
POLICY_FLAGS = ("threshold", "message", "phrases", "escalate_to", "on_failure")
PROXY_FLAGS = ("api_key_env", "timeout", "template", "whole_replies", "policy", *POLICY_FLAGS)
LOG_FLAGS = ("log_fields", "audit_share")
LIMIT_FLAGS = ("max_body", "max_batch", "max_queue", "max_requests")


def serve(
    folder: CalibratorFolder,
    port: Annotated[int, typer.Option(metavar="P", help="0 takes any free one.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    api_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", envvar="KNOWWHEN_API_KEY", help="What clients must send."),
    ] = None,
    encoder: MovedEncoder = None,
    upstream: Annotated[str | None, option(PROXY, "An OpenAI-compatible base URL.", "URL")] = None,
    api_key_env: Annotated[
        str | None, option(PROXY, "The variable with its key.", "NAME", DEFAULT_KEY_VARIABLE)
    ] = None,
    timeout: Annotated[
        float | None, option(PROXY, "How long to wait for it.", "SECONDS", serving.DEFAULT_TIMEOUT)
    ] = None,
    template: Annotated[
        str | None, option(PROXY, "Your prompt, to find {question} and {context} in.", "TEXT|FILE")
    ] = None,
    whole_replies: Annotated[
        bool, switch(PROXY, "--whole-replies", "Score all of a reply, not the answer in it.")
    ] = False,
    policy: Annotated[
        str | None,
        option(POLICY, "`annotate`, `say`, `abstain` or `escalate`.", "NAME", "annotate"),
    ] = None,
    threshold: Annotated[
        float | None, option(POLICY, "Withhold answers below this.", "N", "the certified one")
    ] = None,
    message: Annotated[str | None, option(POLICY, "What to say on abstaining.", "TEXT")] = None,
    phrases: Annotated[
        Path | None, option(POLICY, "Lines of a lowest confidence and its words.", "FILE")
    ] = None,
    escalate_to: Annotated[str | None, option(POLICY, "The stronger model.", "MODEL")] = None,
    on_failure: Annotated[
        str | None, option(POLICY, "`pass` or `withhold` an answer that gets no score.", "NAME")
    ] = None,
    log: Annotated[Path | None, option(LOG, "Keep scored rows, and take feedback.", "FILE")] = None,
    log_fields: Annotated[str | None, option(LOG, "Which of a row's fields.", "A,B", "all")] = None,
    audit_share: Annotated[
        float | None, option(LOG, "Rows to mark for audit.", "N", serving.DEFAULT_AUDIT_SHARE)
    ] = None,
    max_body: Annotated[
        float | None, option(LIMITS, "The size of a request.", "MB", serving.Limits.max_body)
    ] = None,
    max_batch: Annotated[
        int | None, option(LIMITS, "Records in a request.", "N", serving.Limits.max_batch)
    ] = None,
    max_queue: Annotated[
        int | None, option(LIMITS, "Records that wait.", "N", serving.Limits.max_queue)
    ] = None,
    max_requests: Annotated[
        int | None, option(LIMITS, "Requests open at once.", "N", serving.Limits.max_requests)
    ] = None,
) -> None:
    """Score answers over HTTP, or stand between your program and its LLM.

    Example: `knowwhen serve calibrator --upstream http://localhost:11434/v1 --policy abstain`
    """
    flags = locals()
    check_extra("serve", "`serve`", "fastapi", "uvicorn", "prometheus_client", "httpx2")
    for needed, names in (("upstream", PROXY_FLAGS), ("log", LOG_FLAGS)):
        for name in given(flags, names) if flags[needed] is None else ():
            raise InputError(f"{flag_name(name)} does nothing without --{needed}. Add that.")
    from knowwhen.chat.exchanges import Reader
    from knowwhen.chat.policies import Policy
    from knowwhen.serving.proxy import Proxy
    from knowwhen.serving.running import run
    from knowwhen.serving.score_log import ScoreLog
    from knowwhen.serving.service import Service
    from knowwhen.serving.upstream import HttpUpstream

    chosen, proxy = Policy(policy or "annotate", **given(flags, POLICY_FLAGS)), None
    if upstream is not None:
        target = HttpUpstream(upstream, api_key, **given(flags, ("api_key_env", "timeout")))
        proxy = Proxy(target, chosen, Reader(template, whole_replies=whole_replies))
    limits = serving.Limits(**given(flags, LIMIT_FLAGS))
    service = Service(folder, encoder, limits, proxy.check if proxy else lambda _: None)
    service.log = ScoreLog(log, **given(flags, LOG_FLAGS)) if log else None
    run(service, proxy, host, port, api_key, say)
