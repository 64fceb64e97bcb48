"""Responses of an OpenAI-compatible API as they were saved, alone or with their requests."""

from collections.abc import Iterator

from knowwhen.records.importers.log import Importer, ToolLog
from knowwhen.records.importers.payloads import asked, decoded, first_of, from_response, is_response
from knowwhen.records.record import LABEL_FIELDS, Row

ADDED_TO_A_RESPONSE = LABEL_FIELDS | {"question", "context"}


def recognises(first: Row) -> bool:
    """Tell a response, a list of responses, or a request with its response."""
    if "request" in first and "response" in first:
        request, response = decoded(first["request"]), decoded(first["response"])
        is_call = isinstance(request, dict) and "model" in request and "messages" in request
        return is_response(response) or (is_call and _has_failed(response))
    listed = first.get("data") if first.get("object") == "list" else None
    return is_response(listed[0] if isinstance(listed, list) and listed else first)


def read(log: ToolLog) -> Iterator[Row]:
    """Yield a record for each response that has an answer."""
    log.announce()
    for line in log.rows():
        for call in log.each(line["data"], "item") if line.get("object") == "list" else [line]:
            is_pair = "request" in call
            response = decoded(call.get("response")) if is_pair else call
            if reply := reply_in(log, response):
                # What the user logged with a call, such as a label, stays with it.
                kept = call.keys() - {"request", "response"} if is_pair else ADDED_TO_A_RESPONSE
                added = {name: value for name, value in call.items() if name in kept}
                request = first_of(call, ["request", "messages", "prompt"])
                yield {"id": response.get("id")} | asked(request) | reply | added


def reply_in(log: ToolLog, response: Row | None) -> Row:
    """Return the fields of a response, or count it as left out and return nothing."""
    if response is None or _has_failed(response):
        log.skip("failed")
    elif "choices" not in response and "output" not in response:
        log.skip("not from a chat, completions or Responses endpoint")
    elif "answer" not in (reply := from_response(response)):
        log.skip("with no answer")
    else:
        return reply
    return {}


def _has_failed(response: object) -> bool:
    return not response or (isinstance(response, dict) and bool(response.get("error")))


IMPORTER = Importer("a log of chat completions", recognises, read)
