"""The energy that a fit takes, as CodeCarbon estimates it, where that is installed."""

import logging
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeVar

from knowwhen.errors import warn

MeteredResult = TypeVar("MeteredResult")


class EnergyMeter:
    """Measures the energy of jobs. After one failure it warns, and measures no more."""

    def __init__(self) -> None:
        self._works = find_spec("codecarbon") is not None

    def measure(self, work: Callable[[], MeteredResult]) -> tuple[MeteredResult, float | None]:
        """Do the work, and return its result and its kilowatt-hours, if they are known."""
        tracker = self._attempt(_started_tracker)
        try:
            result = work()
        finally:
            energy = self._attempt(lambda: _energy_on_stopping(tracker))
        return result, energy

    def _attempt(self, step: Callable[[], MeteredResult]) -> MeteredResult | None:
        try:
            return step() if self._works else None
        except Exception as error:  # It reads hardware in many ways, and none may cost a fit.
            self._works = False
            warn(f"CodeCarbon failed ({error}), so energy is not measured.")
            return None


def _started_tracker() -> Any:
    import codecarbon

    logging.getLogger("codecarbon").setLevel(logging.CRITICAL)
    is_recent = hasattr(codecarbon, "OutputMethod")
    no_files: dict[str, Any] = {"output_methods": []} if is_recent else {"save_to_file": False}
    # The offline tracker looks up no location. The country sets only emissions, which go unused.
    tracker = codecarbon.OfflineEmissionsTracker(
        **no_files,
        country_iso_code="USA",
        emissions_endpoint=None,
        tracking_mode="process",
        log_level="critical",
    )
    tracker.start()
    return tracker


def _energy_on_stopping(tracker: Any) -> float:
    tracker.stop()
    return float(tracker.final_emissions_data.energy_consumed)
