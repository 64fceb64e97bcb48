"""Run knowwhen, UQLM and LM-Polygraph on the same rows, each in an environment of its own.

Results are kept in --work as they come, so a stopped run resumes. The table shows all of them.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path

from common import read
from peer_tables import NO_LABELS, Log, Result, print_comparison, print_logs, read_results
from tracks import TRACKS, only

REPOSITORY = Path(__file__).resolve().parent.parent
RUNNERS = REPOSITORY / "benchmarks" / "peer_runners"

TORCH = "torch==2.13.0"
REQUIREMENTS = {
    "knowwhen": ["--constraint", f"{REPOSITORY}/constraints.txt", "--editable", str(REPOSITORY)],
    "uqlm": ["uqlm==0.6.7", "pyarrow<18", "datasets<4", TORCH],
    "lm-polygraph": ["lm-polygraph==0.7.0", TORCH],
}
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TQDM_DISABLE": "1",
}


@dataclass(frozen=True)
class Tool:
    package: str
    tracks: tuple[str, ...]
    cross_encoders: bool = False


FEW_LABELS, REPEATED_DRAWS = "100 labels", "repeated draws"
# These show a tool what the track `samples` does. The last takes the logs in a folder `repeats`.
WITH_SAMPLES = ("samples", FEW_LABELS, NO_LABELS, REPEATED_DRAWS)
CONTESTS = {name: TRACKS[name] for name in ("text", "signals")}
CONTESTS |= dict.fromkeys(WITH_SAMPLES, TRACKS["samples"]) | {"passages": TRACKS["passages"]}
# Neither peer has a scorer for text alone that makes no call to an LLM.
TOOLS = {
    "knowwhen": Tool("knowwhen", tuple(CONTESTS)),
    "uqlm": Tool("uqlm", ("signals", *WITH_SAMPLES, "passages")),
    "lm-polygraph": Tool("lm-polygraph", ("signals", *WITH_SAMPLES, "passages")),
    "uqlm-nli": Tool("uqlm", ("samples",), cross_encoders=True),
    "lm-polygraph-nli": Tool("lm-polygraph", ("samples",), cross_encoders=True),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, nargs="+", required=True, help="see docs/results.md for the layout")
    add("--work", type=Path, required=True, help="where environments and results are kept")
    quick = [name for name, tool in TOOLS.items() if not tool.cross_encoders]
    add("--tools", nargs="*", choices=TOOLS, default=quick, help="none: only print the table")
    add("--tracks", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    add("--logs", nargs="+", metavar="NAME", help="default: all")
    add("--limit", type=int, help="rows a split, at most")
    add("--train-limit", type=int, help="training rows, at most; the test split stays whole")
    add("--redo", action="store_true", help="discard what these tools have kept for these logs")
    add("--nli", default="cross-encoder/nli-MiniLM2-L6-H768", help="for the -nli tools")
    add("--sts", default="cross-encoder/stsb-distilroberta-base", help="for lm-polygraph-nli")
    add("--per-log", action="store_true", help="also print each log's figures for these tools")
    add("--chart", type=Path, metavar="FILE", help="draw the table; needs Matplotlib")
    return parser.parse_args()


def find_logs(args: argparse.Namespace) -> list[Log]:
    folders = [path.parent for data in args.data for path in data.glob("*/train.jsonl.gz")]
    if missing := set(args.logs or ()) - {folder.name for folder in folders}:
        sys.exit(f"--data holds no log named {', '.join(sorted(missing))}.")
    chosen = sorted(folder for folder in folders if not args.logs or folder.name in args.logs)
    logs = [log for folder in chosen for log in tracks_of(folder, args)]
    if not logs:
        sys.exit("--data holds no log for these tracks. A log is a folder with train.jsonl.gz.")
    return sorted(logs, key=lambda log: list(CONTESTS).index(log.track))


def tracks_of(folder: Path, args: argparse.Namespace) -> Iterator[Log]:
    train, test = read(folder / "train.jsonl.gz"), read(folder / "test.jsonl.gz")
    random.Random(0).shuffle(train)
    random.Random(0).shuffle(test)
    train, test = train[: args.limit][: args.train_limit], test[: args.limit]
    fields = {name for row in train for name in row}
    for track in args.tracks:
        shown, needed = CONTESTS[track]
        if (track == REPEATED_DRAWS) != (folder.parent.name == "repeats"):
            continue
        if needed & fields and (track == "passages") == ("context" in fields):
            kept = args.work / "results" / track / f"{folder.name}-{len(train)}-{len(test)}"
            given = train[:100] if track == FEW_LABELS else train
            seen = only(shown | {"id", "correct"}, given), only(shown | {"id"}, test)
            yield Log(track, folder.name, kept, *seen, [row["correct"] for row in test])


def write_rows(log: Log) -> None:
    """Write what the tools may see. Results of other rows under the same name are discarded."""
    splits = {log.folder / "train.jsonl": log.train, log.folder / "test.jsonl": log.test}
    texts = {path: "".join(json.dumps(row) + "\n" for row in splits[path]) for path in splits}
    if all(path.exists() and path.read_text() == text for path, text in texts.items()):
        return
    shutil.rmtree(log.folder, ignore_errors=True)
    log.folder.mkdir(parents=True)
    for path, text in texts.items():
        path.write_text(text)


def run(command: list[object], log_file: Path) -> None:
    """Run a command on one thread. Its output is shown only if it fails."""
    log_file.parent.mkdir(parents=True, exist_ok=True)
    variables = os.environ | ONE_THREAD
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # An editable install compiles nothing.
    with log_file.open("w") as out:
        failed = subprocess.call(list(map(str, command)), stdout=out, stderr=out, env=variables)
    if failed:
        sys.exit(f"{log_file.read_text()[-2000:]}\nThat failed. The whole output is in {log_file}.")


def environment(package: str, work: Path) -> Path:
    """Install a package unless that is done, and note its size. Returns its Python."""
    folder = work / "environments" / package
    python, note = folder / "bin" / "python", folder.with_suffix(".json")
    ours = package == "knowwhen"
    wanted = REQUIREMENTS[package] + ([(REPOSITORY / "pyproject.toml").read_text()] if ours else [])
    if python.exists() and note.exists() and json.loads(note.read_text())["wanted"] == wanted:
        return python
    print(f"Installing {package}", file=sys.stderr)
    output = folder.with_suffix(".log")
    run([sys.executable, "-m", "venv", folder], output)
    run([python, "-m", "pip", "install", *REQUIREMENTS[package]], output)
    files = [*folder.rglob("*"), *((REPOSITORY / "src").rglob("*") if ours else ())]
    size = sum(path.lstat().st_size for path in files)
    note.write_text(json.dumps({"wanted": wanted, "megabytes": size / 2**20}))
    return python


def result_file(name: str, log: Log) -> Path:
    return log.folder / f"{name}.json"


def discard(name: str, log: Log) -> None:
    result_file(name, log).unlink(missing_ok=True)
    shutil.rmtree(log.folder / TOOLS[name].package, ignore_errors=True)


def measure(name: str, logs: list[Log], args: argparse.Namespace) -> None:
    """Run a tool on logs of one track. They share a process, since the peers are slow to import."""
    tool, track = TOOLS[name], logs[0].folder.parent
    python = environment(tool.package, args.work)
    print(f"Running {name} on {track.name}: {', '.join(log.name for log in logs)}", file=sys.stderr)
    runner = RUNNERS / f"run_{tool.package.replace('-', '_')}.py"
    models = ["--nli", args.nli, "--sts", args.sts] if tool.cross_encoders else []
    models += ["--no-labels"] if logs[0].track == NO_LABELS else []
    folders = [log.folder for log in logs]
    run([python, runner, name, tool.package, *folders, *models], track / f"{name}.log")


def results_of(names: list[str], logs: list[Log], work: Path) -> list[Result]:
    notes = {name: work / "environments" / f"{TOOLS[name].package}.json" for name in names}
    kept = (read_results(log, result_file(n, log), notes[n]) for log in logs for n in names)
    return list(chain.from_iterable(kept))


def main() -> None:
    args = parse_arguments()
    logs = find_logs(args)
    for log in logs:
        write_rows(log)
    jobs = [(name, log) for name in args.tools for log in logs if log.track in TOOLS[name].tracks]
    for job in jobs if args.redo else ():
        discard(*job)
    unfinished = [job for job in jobs if not result_file(*job).exists()]
    for (name, _), alike in groupby(unfinished, key=lambda job: (job[0], job[1].track)):
        measure(name, [log for _, log in alike], args)

    if args.per_log:
        print_logs(results_of(args.tools or list(TOOLS), logs, args.work))
    results = results_of(list(TOOLS), logs, args.work)
    print_comparison(results)
    if args.chart:
        from peer_chart import draw

        draw(results, args.chart)


if __name__ == "__main__":
    main()
