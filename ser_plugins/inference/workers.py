"""Working on several recordings at once, which beats sharing each one among the cores.

An exported model uses this too, so torch is imported only where it is needed.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Thread

MOST_WORKERS = 8  # more would wait for Python's lock, so further cores become their threads
AHEAD = 8  # items for each worker: enough that one long clip leaves no other worker idle


def usable_cores() -> int:
    """As PyTorch counts them: `OMP_NUM_THREADS`, or those that this process may use."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_out(cores: int) -> tuple[int, int]:
    """How many workers to run, and how many threads each should use."""
    threads = -(-cores // MOST_WORKERS)
    return cores // threads, threads


def in_threads[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    initializer: Callable[[], object] | None = None,
) -> Iterator[Result]:
    """`map(work, items)`. Unlike an executor's own `map`, it reads only a little ahead."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=initializer)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (pending[0].done() or len(pending) >= AHEAD * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def on_cores[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map(work, items)`, with PyTorch's threads shared out among several workers."""
    import torch

    cores = torch.get_num_threads()
    workers, threads = share_out(cores)
    return in_threads(work, items, workers, partial(_limit_this_thread, threads, cores))


def _limit_this_thread(threads: int, default: int) -> None:
    import torch

    torch.get_num_threads()  # a thread takes the default at its first call, over any setting
    torch.set_num_threads(threads)
    # That changed the default for new threads too. Another thread can put it back.
    restorer = Thread(target=torch.set_num_threads, args=[default])
    restorer.start()
    restorer.join()
