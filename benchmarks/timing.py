"""Timing that survives a busy machine: the contestants take turns, and so share any drift in it."""

import time

import numpy as np


def add_clock_option(options):
    options.add_argument(
        "--processor-time", dest="clock", action="store_const", const=time.process_time, default=time.perf_counter,
        help="count this process's own time. For a shared machine, with `taskset -c 0`",
    )  # fmt: skip


def timed(call, clock=time.perf_counter):
    started_s = clock()
    call()
    return clock() - started_s


def medians_ms(timers, rounds=6, repeats=3, warm_up=1):
    """Each timer makes one call and returns its seconds."""
    times = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            times[name] += [timer() for _ in range(warm_up + repeats)][warm_up:]
    return {name: 1000 * float(np.median(values)) for name, values in times.items()}
