"""`knowwhen serve`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from knowwhen import serving
from knowwhen.cli.flags.common import CalibratorFolder, MovedEncoderFlag
from knowwhen.cli.flags.declaring import given, option, require, switch
from knowwhen.cli.output import say
from knowwhen.errors import check_extra
from knowwhen.models import DEFAULT_KEY_VARIABLE

PROXY, POLICY, LOG, LIMITS = "The chat proxy", "Its policy", "The log", "Limits"


@dataclass(kw_only=True)
class PolicyFlags:
    """The settings of a `Policy`."""

    threshold: Annotated[
        float | None, option(POLICY, "Doubt what scores below this.", "N", "the certified one")
    ] = None
    message: Annotated[str | None, option(POLICY, "What to say on abstaining.", "TEXT")] = None
    phrases: Annotated[
        Path | None, option(POLICY, "Lines of a lowest confidence and its words.", "FILE")
    ] = None
    escalate_to: Annotated[str | None, option(POLICY, "The stronger model.", "MODEL")] = None
    on_failure: Annotated[
        str | None, option(POLICY, "`pass` or `withhold` an answer that gets no score.", "NAME")
    ] = None


@dataclass(kw_only=True)
class ServiceLimitFlags:
    """The fields of `serving.Limits`."""

    max_body: Annotated[
        float | None, option(LIMITS, "The size of a request.", "MB", serving.Limits.max_body)
    ] = None
    max_batch: Annotated[
        int | None, option(LIMITS, "Records in a request.", "N", serving.Limits.max_batch)
    ] = None
    max_queue: Annotated[
        int | None, option(LIMITS, "Records that wait.", "N", serving.Limits.max_queue)
    ] = None
    max_requests: Annotated[
        int | None, option(LIMITS, "Requests open at once.", "N", serving.Limits.max_requests)
    ] = None


def serve(
    folder: CalibratorFolder,
    *,
    port: Annotated[int, typer.Option(metavar="P", help="0 takes any free one.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    api_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", envvar="KNOWWHEN_API_KEY", help="What clients must send."),
    ] = None,
    encoder: MovedEncoderFlag = None,
    upstream: Annotated[
        str | None, option(PROXY, "The base URL of your model's API.", "URL")
    ] = None,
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
        option(
            POLICY,
            "`annotate`, `say`, `abstain`, `escalate`, `mark` or `trim`.",
            "NAME",
            "annotate",
        ),
    ] = None,
    policy_flags: PolicyFlags,
    escalate_upstream: Annotated[
        str | None, option(POLICY, "The stronger model's base URL.", "URL", "--upstream")
    ] = None,
    escalate_key_env: Annotated[
        str | None, option(POLICY, "The variable with the key for that.", "NAME")
    ] = None,
    log: Annotated[Path | None, option(LOG, "Keep scored rows, and take feedback.", "FILE")] = None,
    log_fields: Annotated[str | None, option(LOG, "Which of a row's fields.", "A,B", "all")] = None,
    audit_share: Annotated[
        float | None, option(LOG, "Rows to mark for audit.", "N", serving.DEFAULT_AUDIT_SHARE)
    ] = None,
    limit_flags: ServiceLimitFlags,
) -> None:
    """Score answers over HTTP, or stand between your program and its LLM.

    Example: `knowwhen serve calibrator --upstream http://localhost:11434/v1 --policy abstain`
    """
    check_extra("serve", "`serve`", "fastapi", "uvicorn", "prometheus_client", "httpx2")
    connection = given(api_key_env=api_key_env, timeout=timeout)
    proxying = given(template=template, whole_replies=whole_replies, policy=policy)
    log_settings = given(log_fields=log_fields, audit_share=audit_share)
    require("--upstream", upstream is not None, connection | proxying | given(policy_flags))
    require(
        "--escalate-to", bool(policy_flags.escalate_to), given(escalate_upstream=escalate_upstream)
    )
    require(
        "--escalate-upstream", bool(escalate_upstream), given(escalate_key_env=escalate_key_env)
    )
    require("--log", log is not None, log_settings)
    from knowwhen.chat.policies import Policy
    from knowwhen.chat.reading import ChatReader
    from knowwhen.serving.proxy import Proxy
    from knowwhen.serving.running import run
    from knowwhen.serving.score_log import ScoreLog
    from knowwhen.serving.service import Service
    from knowwhen.serving.upstream import HttpUpstream

    chosen, proxy = Policy(policy or "annotate", **given(policy_flags)), None
    if upstream is not None:
        target = HttpUpstream(upstream, api_key, **connection)
        stronger = None
        if escalate_upstream:
            stronger = HttpUpstream(
                escalate_upstream, api_key, escalate_key_env, target.timeout, is_second=True
            )
        proxy = Proxy(target, chosen, ChatReader(template, whole_replies=whole_replies), stronger)
    limits = serving.Limits(**given(limit_flags))
    service = Service(folder, encoder, limits, proxy.check if proxy else lambda _: None)
    service.log = ScoreLog(log, **log_settings) if log else None
    run(service, proxy, host, port, api_key, say)
