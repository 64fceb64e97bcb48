"""ONNX Runtime, set up to run one batch on each core."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Job = TypeVar("Job")

MOST_THREADS = 16


def open_session(model: str | bytes) -> Any:
    """Open a model from its path or its content."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # It caches a plan for every batch shape.
    options.intra_op_num_threads = 1  # A batch to each core beats all cores on each batch.
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def thread_pool() -> ThreadPoolExecutor:
    """Return a pool with a thread for each usable core."""
    return ThreadPoolExecutor(usable_cores())


def run_on_all_cores(
    run: Callable[[Job], None], jobs: Iterable[Job], most: int = MOST_THREADS
) -> None:
    """Run every job. After a failure or an interrupt, no further one is started."""
    with ThreadPoolExecutor(min(usable_cores(), most)) as pool:
        list(pool.map(run, jobs))


def leave_cores_to_the_models() -> None:
    """Keep BLAS to one thread, in a process that only scores.

    Its idle threads would spin between small products.
    """
    threadpool_limits(1, user_api="blas")


def usable_cores() -> int:
    """Return how many threads this process should run."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = os.environ.get("OMP_NUM_THREADS", "")  # Ray gives each worker its share by this.
    most = int(allowed) if allowed.isdecimal() and int(allowed) else MOST_THREADS
    return min(cores or 1, most)
