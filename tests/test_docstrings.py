"""`help()` is enough for every public name, and the examples that it shows really run."""

import doctest
import inspect
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import surface
from fake_endpoint import choice, reply
from helpers import write_jsonl

import knowwhen

MODELS = Path(__file__).parent / "stored" / "models"
FIELDS = ("question", "answer", "references", "correct", "token_logprobs", "kind")
NAMES = [name for name in knowwhen.__all__ if name != "__version__"]


@pytest.fixture(scope="module")
def example_files(answers, tmp_path_factory):
    """A folder with the files that examples may take for granted."""
    folder = tmp_path_factory.mktemp("examples")
    complete = [row for row in answers if row.keys() >= set(FIELDS)]
    rows = [{field: row[field] for field in FIELDS} for row in complete[:400]]
    graded, new = rows[:300], rows[300:]
    calibrator = knowwhen.fit(graded, max_risk=0.3, encoder=None)
    calibrator.save(folder / "calibrator")
    write_jsonl(folder / "graded.jsonl", graded)
    write_jsonl(folder / "new.jsonl", new)
    write_jsonl(folder / "scored.jsonl", calibrator.score_rows(new))
    for kind in ("causal", "masked"):
        shutil.copytree(MODELS / kind, folder / f"{kind}-model")
    return folder


def answer_paris(asked):
    return reply(*(choice("Paris") for _ in range(asked.body.get("n", 1))))


def documented_objects(name):
    """Return a public function or class, and the class's public methods, by their full names."""
    public = getattr(knowwhen, name)
    objects = {name: public}
    if inspect.isclass(public):
        for member, method in inspect.getmembers(public, inspect.isroutine):
            module = getattr(method, "__module__", None) or ""
            if not member.startswith("_") and module.startswith("knowwhen"):
                objects[f"{name}.{member}"] = method
    return objects


def entries(docstring, title):
    """Return the names that a section such as `Args:` explains."""
    section = re.search(rf"(?m)^{title}:\n((?:(?: .*)?\n)*)", f"{docstring}\n")
    explained = re.findall(r"(?m)^    ([\w*, ]+):\s", section[1] if section else "")
    return set(re.findall(r"\w+", " ".join(explained)))


def has_result(function):
    return inspect.signature(function).return_annotation not in (None, "None")


def gaps_in_docstring(name, public):
    """Yield what the docstring of a function, class or method lacks."""
    docstring = inspect.cleandoc(public.__doc__ or "")
    explained = entries(docstring, "Args")
    if inspect.isroutine(public) or name in surface.MADE_BY_USERS:
        arguments = inspect.signature(public).parameters.keys() - {"self"}
        yield from (f"Args: lacks {argument}" for argument in sorted(arguments - explained))
        yield from (f"Args: has no such {argument}" for argument in sorted(explained - arguments))
    if inspect.isclass(public):
        explained |= entries(docstring, "Attributes")
        promised = re.findall(rf"(?m)^{name}\.(\w+)$", surface.PROMISED.read_text())
        yield from (f"Attributes: lacks {item}" for item in promised if item not in explained)
    elif has_result(public) and not re.search(r"(?m)^(Returns|Yields):$", docstring):
        yield "lacks Returns: or Yields:"
    if not re.search(r"(?ms)^Examples?:$.*>>> ", docstring):
        yield "lacks an Example:"


def failures_of_examples(name, docstring):
    """Run a docstring's examples in the current folder, and return what doctest reports."""
    test = doctest.DocTestParser().get_doctest(docstring, {"knowwhen": knowwhen}, name, None, None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    reports = []
    doctest.DocTestRunner(optionflags=flags, verbose=False).run(test, out=reports.append)
    return reports


@pytest.mark.filterwarnings("ignore::knowwhen.errors.KnowwhenWarning")  # Examples have few rows.
@pytest.mark.parametrize("name", NAMES)
def test_docstring(name, example_files, fake, tmp_path, monkeypatch):
    fake.script = answer_paris
    monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    problems = []
    for full_name, public in documented_objects(name).items():
        problems += [f"{full_name}: {gap}" for gap in gaps_in_docstring(full_name, public)]
        with chdir(shutil.copytree(example_files, tmp_path / full_name)):
            problems += failures_of_examples(full_name, public.__doc__ or "")
    assert not problems, "\n".join(problems)


def test_a_poor_docstring_is_caught():
    def add(first, second) -> int:
        """Add.

        Args:
            first: A number.
            third: Another.

        >>> 1 + 1
        3
        """

    assert list(gaps_in_docstring("add", add)) == [
        "Args: lacks second",
        "Args: has no such third",
        "lacks Returns: or Yields:",
        "lacks an Example:",
    ]
    assert "Expected:\n    3" in "".join(failures_of_examples("add", add.__doc__))
