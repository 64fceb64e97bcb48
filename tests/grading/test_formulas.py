"""Formulas that are built to be slow, or to be run, and the process that compares them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import record

import knowwhen
from knowwhen.grading.rules import formula_worker, formulas
from knowwhen.grading.rules.auto import grade_by_type
from knowwhen.grading.rules.formulas import WORKER, compare_formulas
from knowwhen.grading.rules.mathematics import TOO_SLOW


def ruling(answer, reference):
    return grade_by_type(record(answer=answer, references=[reference]))


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        (r"\boxed{9^{9^{9^9}}}", "42"),
        ("10**10**10", r"2\pi"),
        (r"\boxed{((9!)!)!}", "42"),
        ("(x+y+z+1)^{9999}", "(x+y+z+2)^{9999}"),
        ("7x", r"(10^{9})!"),
        (r"\boxed{" + "x+" * 400 + "1}", "2x"),
    ],
)
def test_a_slow_formula_gets_a_doubt_off_the_main_thread_and_the_next_is_graded(answer, reference):
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(ruling, answer, reference).result()
        after = pool.submit(ruling, "(x+1)^2", "x^2 + 2x + 1").result()
    assert (slow.correct, slow.doubt) == (False, TOO_SLOW)
    assert (after.correct, after.doubt) == (True, "")


def test_a_tower_of_powers_that_slips_past_the_first_look_is_stopped_by_the_worker():
    assert WORKER.ask("42", "9^{9^{9^{9}}}").outcome == "slow"
    assert WORKER.ask("2x", "x+x").outcome == "equal"


def test_work_that_cannot_be_interrupted_ends_the_process():
    script = (
        "from knowwhen.grading.rules.formula_worker import _time_limit\n"
        "with _time_limit():\n"
        "    while True:\n"
        "        try:\n"
        "            while True: pass\n"
        "        except BaseException: pass\n"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False, timeout=60).returncode != 0


def test_a_worker_that_has_died_is_replaced():
    assert compare_formulas("2x", "x+x").outcome == "equal"
    WORKER._process.kill()
    WORKER._process.wait()
    assert compare_formulas("3x", "x+x").outcome == "different"


def test_threads_each_get_the_reply_to_their_own_formula():
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: ruling(rf"\sqrt{{{n * n}}}", str(n + n % 2)), range(2, 22))
    assert [each.correct for each in found] == [True, False] * 10


def test_a_worker_that_cannot_start_is_an_error(monkeypatch):
    def start():
        return subprocess.Popen([sys.executable, "-c", ""], stdout=subprocess.PIPE, text=True)

    monkeypatch.setattr(formulas, "_start_worker", start)
    with pytest.raises(knowwhen.InputError, match="math-verify, which did not start"):
        formulas.FormulaWorker().ask("2x", "x+x")


@pytest.mark.parametrize("wrapping", ["{}", r"\boxed{{{}}}", r"$\text{{{}}}+1$", "5 {}", "[{}]"])
@pytest.mark.parametrize("reference", ["2x+1", "5", "5 km", '{"a": 1}', "[1, 2]"])
def test_no_answer_is_run_as_code(wrapping, reference, tmp_path):
    code = wrapping.format(f"open('{tmp_path}/ran', 'w').close()")
    ruling(code, reference)
    WORKER.ask(reference, code)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("is_guarded", [True, False])
def test_sympy_runs_text_unless_the_worker_forbids_it(is_guarded, tmp_path):
    guard = f"import runpy; runpy.run_path({formula_worker.__file__!r})['forbid_evaluating_text']()"
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    script = f"import sympy; {guard if is_guarded else 'pass'}; sympy.sympify({code!r})"
    subprocess.run([sys.executable, "-c", script], check=False, capture_output=True)
    assert (tmp_path / "ran").exists() is not is_guarded


@pytest.mark.parametrize("reference", ["42", "5 km", "A, C", "9:30 PM", '{"a": 1}', "北京", "Oslo"])
def test_a_reply_that_loops_or_never_closes_its_brackets_is_wrong(reference):
    for unit in ("9", "1e999 ", "999999^999 ", "A (", r"\boxed{", '{"a":', "B is wrong 1.", "万"):
        assert not ruling(unit * 3000, reference).correct


def test_trivia_loads_neither_sympy_nor_pint():
    script = (
        "import sys, knowwhen\n"
        "from knowwhen.grading.rules.formulas import WORKER\n"
        "pairs = [('By Austen.', 'Jane Austen'), ('In 1815, I think.', '1815'), ('B', 'B')]\n"
        "knowwhen.grade([{'question': 'q', 'answer': a, 'references': [r]} for a, r in pairs])\n"
        "print({'sympy', 'pint'} & set(sys.modules), WORKER._process)"
    )
    done = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert done.stdout.split() == [b"set()", b"None"]
