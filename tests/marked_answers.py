"""Made-up answers about made-up towns, with their passages and their wrong sentences marked."""

import numpy as np

FACTS = (
    "{town} has {number} bridges.",
    "The mayor of {town} is {name}.",
    "Its market opened in {year}.",
    "The river {name} runs through the old quarter.",
    "A ticket for the tram costs {number} crowns.",
    "The library was designed by {name}.",
)


def name(rng):
    return "".join(
        rng.choice(list("bdfgklmnprstv")) + rng.choice(list("aeiou")) for _ in range(3)
    ).title()


def fact(rng, form, town):
    return form.format(
        town=town, name=name(rng), number=rng.integers(2, 90), year=rng.integers(1500, 1999)
    )


def marked_answer(rng, error_rate=0.15):
    town = name(rng)
    true = [fact(rng, form, town) for form in FACTS]
    answer, spans = "", []
    for number in sorted(rng.choice(len(FACTS), rng.integers(3, 6), replace=False)):
        sentence = fact(rng, FACTS[number], town) if rng.random() < error_rate else true[number]
        if sentence != true[number]:
            spans.append([len(answer), len(answer) + len(sentence)])
        answer += f"{sentence} "
    return {
        "question": f"What should I know about {town}?",
        "context": [" ".join(true[:3]), " ".join(true[3:])],
        "answer": answer.strip(),
        "wrong_spans": spans,
        "correct": not spans,
    }


def marked_answers(size, seed):
    rng = np.random.default_rng(seed)
    return [marked_answer(rng) for _ in range(size)]


QUESTION = "What should I know about Velmora?"
PASSAGES = [
    "Velmora has 12 bridges. The mayor of Velmora is Tanuki. Its market opened in 1621.",
    "The river Obelo runs through the old quarter. A ticket for the tram costs 7 crowns.",
]
RIGHT = "Velmora has 12 bridges.", "Its market opened in 1621."
WRONG = "A ticket for the tram costs 55 crowns."
MIXED = f"{RIGHT[0]} {WRONG} {RIGHT[1]}"
