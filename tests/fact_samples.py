"""Small sets of facts that the tests of probing share."""

CAPITALS = {
    **{"France": "Paris", "Italy": "Rome", "Spain": "Madrid", "Germany": "Berlin"},
    **{"Japan": "Tokyo", "Russia": "Moscow", "Egypt": "Cairo", "Greece": "Athens"},
    **{"Austria": "Vienna", "Poland": "Warsaw", "Norway": "Oslo", "Ireland": "Dublin"},
}
CITIES = list(CAPITALS.values())
CAPITAL_OF = "The capital of [X] is [Y] ."


def facts(pairs=CAPITALS, relation="capital"):
    return [{"subject": s, "relation": relation, "object": o} for s, o in dict(pairs).items()]


def same_object(size, target="Oslo", relation="capital", start=0):
    return facts({f"Land {n}": target for n in range(start, start + size)}, relation)


def quiz(size):
    """Each country comes again with other wrong choices."""
    rows = []
    for number in range(size):
        turn, place = divmod(number, len(CITIES))
        choices = [CITIES[(place + step) % len(CITIES)] for step in (0, 1 + turn % 5, 6 + turn % 6)]
        question = f"Capital of {list(CAPITALS)[place]}?"
        rows.append({"question": question, "choices": sorted(choices), "references": choices[:1]})
    return rows


def shares(row):
    return {candidate["text"]: candidate["confidence"] for candidate in row["candidates"]}
