"""Between a streamed chat completion and a whole one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from knowwhen.chat.exchanges import CALLS, MEDIA, Json

TEXTS = ("content", "refusal", "reasoning_content", "reasoning")
UNJOINED = (*CALLS, *MEDIA)


def choices_of(body: Json) -> list[Json]:
    choices = body.get("choices")
    return [own for own in choices if isinstance(own, dict)] if isinstance(choices, list) else []


def part_of(holder: Json, name: str) -> Json:
    part = holder.get(name)
    return part if isinstance(part, dict) else {}


def index_of(choice: Json) -> int:
    index = choice.get("index")
    return index if isinstance(index, int) else 0


class Assembly:
    """Of tool calls and media, it notes only that there are some. They pass in their own chunks."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._parts: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))

    def add(self, chunk: Json) -> None:
        # Azure's filter sends chunks with an empty id and model.
        self._body |= {name: value for name, value in chunk.items() if value}
        for choice in choices_of(chunk):
            parts, delta = self._parts[index_of(choice)], part_of(choice, "delta")
            for name in TEXTS:
                if isinstance(text := delta.get(name), str):
                    parts[name].append(text)
            if isinstance(pieces := delta.get("content"), list):  # Typed parts, as Mistral sends.
                parts["pieces"] += pieces
            for name in UNJOINED:
                parts[name] += [delta[name]] if delta.get(name) else []
            if isinstance(tokens := part_of(choice, "logprobs").get("content"), list):
                parts["logprobs"] += tokens
            parts["endings"] += filter(None, [choice.get("finish_reason")])

    @property
    def is_finished(self) -> bool:
        return bool(self._parts) and all(parts["endings"] for parts in self._parts.values())

    def body(self) -> Json:
        choices = []
        for index, parts in sorted(self._parts.items()):
            message: Json = {name: "".join(parts[name]) for name in TEXTS if parts[name]}
            message |= {name: parts[name] for name in UNJOINED if parts[name]}
            if parts["pieces"]:
                message["content"] = [*parts["pieces"], {"text": message.get("content", "")}]
            choices.append(
                {
                    "index": index,
                    "message": {"role": "assistant", "content": None, **message},
                    "logprobs": {"content": parts["logprobs"]} if parts["logprobs"] else None,
                    "finish_reason": next(iter(parts["endings"]), None),
                }
            )
        return self._body | {"choices": choices}


def by_choice(chunks: Iterable[Json]) -> dict[int, list[Json]]:
    found = defaultdict[int, list[Json]](list)
    for chunk in chunks:
        for choice in choices_of(chunk):
            found[index_of(choice)].append(chunk | {"choices": [choice]})
    return found


def as_chunks(body: Json, choice: Json) -> list[Json]:
    def chunk(delta: Json, ending: object) -> Json:
        part = {
            "index": index_of(choice),
            "delta": delta,
            "logprobs": None,
            "finish_reason": ending,
        }
        head = {name: value for name, value in body.items() if name != "usage"}
        return head | {"object": "chat.completion.chunk", "choices": [part]}

    return [chunk(part_of(choice, "message"), None), chunk({}, choice.get("finish_reason"))]
