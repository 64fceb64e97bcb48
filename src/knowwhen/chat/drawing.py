"""Samples from the upstream, for a cascade that is in doubt."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from knowwhen.calibrator.manifest import Manifest
from knowwhen.calibrator.refining.refiner import Case
from knowwhen.chat.exchanges import Json, setting
from knowwhen.errors import warn
from knowwhen.generation import DEFAULT_SAMPLE_TEMPERATURE

CALLS_FIELD = "sample_calls"
NOT_FOR_A_SAMPLE = ("stream", "stream_options", "n", "logprobs", "top_logprobs", "temperature")
# A client's narrower sampling would make samples agree, and so make the answer look surer.
NARROWING = ("top_p", "top_k", "min_p", "typical_p")


class NoSampleError(Exception):
    """A reply came, but it holds no answer to compare."""


@dataclass(slots=True)
class Drawing:
    """The calls for one chat. Its choices answer the same question, so they share the samples."""

    request: Json
    manifest: Manifest
    sample: Callable[[Json], Awaitable[str]]
    on_call: Callable[[bool], None]  # Is told whether the call gave a sample.
    calls: int = 0

    async def settle(self, cases: Sequence[Case]) -> None:
        """A failure ends it: the upstream may be overloaded, and the client has its answer."""
        while doubtful := [case for case in cases if case.in_doubt]:
            self.calls += 1
            try:
                text = await self.sample(self._next_request(doubtful[0]))
            except Exception as error:
                self.on_call(False)
                warn(
                    f"A sample could not be drawn ({type(error).__name__}: {str(error)[:200]}). "
                    "The answer stays in doubt, and no guarantee covers it."
                )
                break
            self.on_call(True)
            for case in doubtful:
                case.add(text)
        for case in cases:
            case.record = replace(case.record, row={**case.record.row, CALLS_FIELD: self.calls})

    def _next_request(self, case: Case) -> Json:
        """Ask as the client did, but sample as the calibrator's rows were sampled."""
        left_out, params = (*NOT_FOR_A_SAMPLE, *NARROWING), setting(self.manifest, "params") or {}
        request = {name: value for name, value in self.request.items() if name not in left_out}
        request |= {name: params[name] for name in NARROWING if name in params}
        temperature = setting(self.manifest, "sample_temperature", DEFAULT_SAMPLE_TEMPERATURE)
        if temperature is not None:  # None: the endpoint takes no temperature.
            request["temperature"] = temperature
        if isinstance(request.get("seed"), int):  # One seed would give one sample again and again.
            request["seed"] += 1 + (case.samples_used or 0)
        return request
