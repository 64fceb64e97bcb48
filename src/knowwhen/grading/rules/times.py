"""Grading of times of day, on the 12-hour or the 24-hour clock."""

import re
from typing import NamedTuple

from knowwhen.grading.rules.final_answer import FinalAnswer
from knowwhen.grading.rules.number import is_calculation
from knowwhen.grading.rules.numerals import with_numerals
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.records.record import Record

HOUR, DAY = 3600, 24 * 3600
_ZONES = """utc:0 gmt:0 bst:1 cet:1 cest:2 msk:3 ist:5.5 jst:9 kst:9 aest:10 est:-5 et:-5 edt:-4
    cst:-6 ct:-6 cdt:-5 mst:-7 mdt:-6 pst:-8 pt:-8 pdt:-7"""
ZONES = {name: float(hours) for name, hours in (zone.split(":") for zone in _ZONES.split())}
_MORNING = (
    r"a\.? ?m\b\.?|in the morning|morgens|du matin|de la mañana|утра|上午|早上|凌晨|午前|오전"
)
_LATER = (
    r"p\.? ?m\b\.?|in the (?:afternoon|evening)|at night|tonight|abends|nachmittags|du soir"
    r"|de la (?:tarde|noche)|вечера|下午|晚上|午後|오후"
)
TIME = re.compile(
    rf"(?:(?P<half_before>{_MORNING}|{_LATER})(?<![ -~]) ?)?"
    r"(?:(?P<offset>half|quarter|\d\d?)(?: minutes)? "
    r"(?P<way>past|(?<=quarter )to|(?<=minutes )to) )?"
    r"(?<![\d:.])(?P<hour>[01]?\d|2[0-4])(?!\d)"
    r"(?:(?P<mark>[:.h]| (?=\d\d [ap]\.?m))(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?![\d:]))?"
    r"(?P<clock> ?(?:o'clock|uhr\b|h\b|[点點時时시](?![间間간])"
    r"(?: ?(?P<cjk_minute>\d\d?|[半반])[分분]?)?))?"
    rf"(?: ?(?P<half>{_MORNING}|{_LATER}))?(?: \(?(?P<zone>{'|'.join(ZONES)})\b\)?)?"
)
NAMED = {
    r"\b([012]\d)([0-5]\d) ?(?:hours|hrs)\b": r"\1:\2",
    r"\b(?:12(?::00)? )?(?:noon|midday)\b|正午|中午12点": "12:00 pm",
    r"\b(?:12(?::00)? )?midnight\b": "12:00 am",
}
BOUND = re.compile(r"\b(?:before|after|(?:earlier|later) than) $")


class WrittenTime(NamedTuple):
    """A time in a text, as seconds after midnight. 7:45 alone may be morning or evening."""

    seconds: int
    is_either_half: bool
    match: re.Match[str]


def compare_time(answer: FinalAnswer, reference: str, record: Record) -> Ruling | None:
    """Grade against a reference that is a time of day."""
    if len(reference) > 40 or not re.search(r"(?i)\d|noon|mid|clock|past|[点時]", reference):
        return None
    times = _times(reference.strip())
    if len(times) != 1 or re.search(r"(?i)\bratio\b|\bodds\b|\bhow long\b", record.question):
        return None
    wanted = times[0]
    around = wanted.match.string.replace(wanted.match[0], "").strip(" .")
    if around not in ("", "at") or re.fullmatch(
        r"\d+ ?h(?:ou)?r?s?", reference
    ):  # "3 h" is how long.
        return None
    said = next(filter(None, map(_times, answer.readings)), [])
    if not said:
        hour = re.fullmatch(r"(?i)\W*(?:at )?(\d\d?)\W*", with_numerals(answer.readings[0]))
        said = _times(f"{hour[1]}:00") if hour else []
    if not said:
        return Ruling(False, "", "as a time", "no time was found")
    asked = [time.seconds for time in _times(record.question)]
    said = [time for time in said if time.seconds not in asked] or said
    time = said[-1 if asked or is_calculation(record.question) else 0]
    text, (start, end) = time.match.string, time.match.span()
    found = time.match[0]
    if BOUND.search(text[:start][-20:]) or (
        len(said) > 1 and " or " in (text[end:][:4], text[:start][-4:])
    ):
        return Ruling(False, found, "as a time, but it is a bound or one of several guesses")
    correct, doubt = _compare(time, wanted)
    if not correct and any(_compare(other, wanted)[0] for other in said):
        doubt = "the reference's time is in the reply, but not as its answer"
    return Ruling(correct, found, "as a time", doubt)


def _compare(said: WrittenTime, wanted: WrittenTime) -> tuple[bool, str]:
    """Return whether two times are the same, and any doubt of that."""
    gap = said.seconds - wanted.seconds
    if said.match["zone"] and wanted.match["zone"]:
        gap -= round((ZONES[said.match["zone"]] - ZONES[wanted.match["zone"]]) * HOUR)
    if gap % DAY == DAY // 2 and (said.is_either_half or wanted.is_either_half):
        has_half = any(time.match["half"] or time.match["half_before"] for time in (said, wanted))
        return has_half or not said.match["mark"], "one does not say if it is morning or evening"
    return gap % DAY == 0, ""


def _times(text: str) -> list[WrittenTime]:
    text = text.lower().replace("a quarter", "quarter")
    for name, time in NAMED.items():
        text = re.sub(name, time, text)
    return [
        _read(match)
        for match in TIME.finditer(with_numerals(text))
        if match["mark"] in (":", "h") or any(match.group("way", "clock", "half", "half_before"))
    ]


def _read(match: re.Match[str]) -> WrittenTime:
    def minutes(text: str | None) -> int:
        return {"half": 30, "半": 30, "반": 30, "quarter": 15}.get(text or "") or int(text or 0)

    hour, half = int(match["hour"]), match["half"] or match["half_before"]
    is_24_hour = not 1 <= hour <= 12 or match["hour"].startswith("0") or match["clock"] == " uhr"
    if half and hour <= 12:
        is_midnight = hour == 12 and "night" in half
        hour = hour % 12 + (0 if is_midnight or re.fullmatch(_MORNING, half) else 12)
    minute = minutes(match["minute"] or match["cjk_minute"])
    minute += minutes(match["offset"]) * (-1 if match["way"] == "to" else 1)
    seconds = hour * HOUR + minute * 60 + int(match["second"] or 0)
    return WrittenTime(seconds % DAY, not half and not is_24_hour, match)
