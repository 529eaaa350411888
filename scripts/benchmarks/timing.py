"""Timing ours and a peer side by side."""

import time


def rate(work, seconds=0.25):
    """Units a second. `work()` does some, and returns how many."""
    done, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        done += work()
    return done / elapsed


def rates(*works, rounds=3, seconds=0.25):
    """The best of several rounds for each, taken in turn so that a busy moment hits all alike."""
    for work in works:
        work()
    return [max(column) for column in zip(*([rate(work, seconds) for work in works] for _ in range(rounds)))]


def timed(function, *arguments, **keywords):
    began = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - began, result


def report(work, ours, peer="", ratio=None, goal=""):
    shown = (
        "" if ratio is None else f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.2g}×" if ratio < 1 else f"{ratio:.1f}×"
    )
    print(f"| {work} | {ours} | {peer} | {shown} | {goal} |", flush=True)


def per_second(value):
    return f"{value / 1e6:.2f}M/s" if value >= 1e6 else f"{value / 1e3:.1f}k/s"


def compare(work, ours, peer_name, peer, goal="", **options):
    our_rate, peer_rate = rates(ours, peer, **options)
    report(work, per_second(our_rate), f"{peer_name} {per_second(peer_rate)}", our_rate / peer_rate, goal)
