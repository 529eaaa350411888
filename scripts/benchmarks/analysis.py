"""Collection, FindSE, the solver, machines and start-up."""

import itertools
import json
import math
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import environments
import gymnasium as gym
import numpy as np
from timing import compare, per_second, rates, report, timed

import cgc_envs
from cgc_envs.envs.registry import world_ids
from cgc_envs.machines import learning
from cgc_envs.wrappers import Labels, RewardMachineTask, SubgoalObservation
from cgc_sb3.experiments.grid import PAPERS

DOORS = "cgc/LockedDoors-v0"


def python(*arguments):
    return timed(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True)


def cgc(*arguments):
    return python("-m", "cgc_sb3", *arguments)


class OpenGrid(cgc_envs.World):
    """100×100 cells. Three corners must be visited in order, and a line of hazards avoided."""

    propositions = ("a", "b", "c", "x")
    hides_state, pays_by_machine = False, True
    grid, start, observation_sizes = cgc_envs.Grid.open(100, 100), (50, 50), (100, 100)
    marks = {(0, 0): "a", (99, 99): "b", (0, 99): "c"} | {(33, y): "x" for y in range(5, 50)}

    def initial(self):
        return {0: 1.0}

    def move(self, cell, shared, action):
        yield 1.0, self.grid.neighbours[cell][action], shared, 0.0, False

    def observe(self, cell, shared):
        return cell

    def label(self, before, after):
        return list(self.marks.get(tuple(after), ""))

    def tasks(self):
        return {"corners": cgc_envs.RewardMachine.from_ltl("F(a & F(b & F c)) & G !x")}


def large_map():
    cgc_envs.register_world("bench/OpenGrid-v0", OpenGrid, 2000)
    env = gym.make("bench/OpenGrid-v0")
    data = cgc_envs.explore(env, seed=0)
    seconds = timed(cgc_envs.find_guidance, env, data)[0]
    report("`find_guidance`, a 100×100 grid", f"{seconds:.1f} s, on {data.steps:,} steps", goal="< 5 s")


def guidance():
    env = gym.make(DOORS)
    cgc_envs.collect(env, 2)
    seconds, data = timed(cgc_envs.collect, env, 1500, 0)
    report("`collect`, 1,500 episodes of LockedDoors", f"{seconds:.2f} s, {per_second(data.steps / seconds)}")
    report("`find_guidance` on them", f"{min(timed(cgc_envs.find_guidance, env, data)[0] for _ in range(2)):.2f} s")
    seconds, data = timed(cgc_envs.explore, env, seed=0)
    report("`explore`, LockedDoors", f"{seconds:.2f} s, {data.steps:,} steps")
    report("`solve`, every world", ", ".join(f"{id[4:-3]} {timed(cgc_envs.solve, id)[0]:.2f} s" for id in world_ids()))
    large_map()


def write_problem(folder, n_things, n_places, n_rows):
    """A logger that visits 20 random places an episode, among things with random preferences."""
    rng = np.random.default_rng(n_rows)
    preferences = rng.dirichlet(np.full(n_places, 0.5), n_things)
    with (folder / "log.csv").open("w") as log:
        log.write("episode,step,labels\n")
        for first in range(0, n_rows // 20, 5000):
            size = min(5000, n_rows // 20 - first)
            layouts = np.column_stack([rng.choice(n_places, size, p=row) for row in preferences]).tolist()
            for episode, (layout, visits) in enumerate(
                zip(layouts, rng.integers(n_places, size=(size, 20)).tolist()), first
            ):
                texts = [f"place{place}" for place in range(n_places)]
                for thing, place in enumerate(layout):
                    texts[place] += f" sees{thing}"
                log.writelines(f"{episode},{step},{texts[place]}\n" for step, place in enumerate(visits))
    lines = [
        f"places = {json.dumps([f'place{n}' for n in range(n_places)])}",
        f"task = {json.dumps([f'got{n}' for n in range(n_things)])}",
    ]
    lines += [f'[things.thing{n}]\nseen = "sees{n}"\nsteps = ["got{n}"]' for n in range(n_things)]
    (folder / "problem.toml").write_text("\n".join(lines))


# A child's own peak in kB, as Linux gives it. The system's count for children starts from this process's.
PRINT_MEMORY_LAST = """
import atexit, re
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""


def logs():
    cases = [
        (3, 4, 10**6, "branching", "< 3 s"),
        (6, 20, 10**5, "branching", "< 5 s"),
        (12, 12, 10**5, "linear", "seconds"),
        (12, 12, 10**6, "branching", ""),
        (3, 4, 10**7, "branching", "< 20 s"),
    ]
    for n_things, n_places, n_rows, plan, goal in cases:
        with tempfile.TemporaryDirectory() as name:
            write_problem(folder := Path(name), n_things, n_places, n_rows)
            arguments = ["findse", f"{folder}/problem.toml", "--data", f"{folder}/log.csv", "--plan", plan]
            seconds, result = python("-c", PRINT_MEMORY_LAST + "from cgc_sb3.cli import main; main()", *arguments)
        memory = f", {int(result.stdout.split()[-1]) / 1000:.0f} MB" if n_rows == 10**7 else ""
        report(
            f"`cgc findse`, {n_rows:,} rows, {n_things} things in {n_places} places, {plan}",
            f"{seconds:.1f} s{memory}",
            goal=goal,
        )


def machines():
    names, rng = [f"e{event}" for event in range(30)], np.random.default_rng(0)

    def stepping(n_states, n_edges):
        edges = [f"({edge % n_states}, {rng.integers(n_states)}, '{rng.choice(names)}', 0)" for edge in range(n_edges)]
        seconds, machine = timed(cgc_envs.RewardMachine.from_text, "\n".join(["0", *edges]))
        events = [{names[event]} for event in rng.integers(30, size=200_000)]
        stream = itertools.cycle(events)
        env = RewardMachineTask(Labels(gym.make("cgc/Cookie-v0"), lambda *_: next(stream), names), machine)

        def bare():
            state = machine.initial
            for labels in events:
                state, _, _ = machine.step(state, labels)
            return len(events)

        return seconds, bare, environments.stepping(env)

    (seconds, *large), (_, *small) = stepping(2048, 15_361), stepping(4, 30)
    report("Loading a machine of 2,048 states and 15,361 edges", f"{seconds:.2f} s", goal="< 1 s")
    for name, ours, peer in zip(("`machine.step`", "`RewardMachineTask`"), large, small):
        compare(f"Stepping it through {name}", ours, "one of 4 states", peer, "≈ 1×")


def plain_score(sequences, delta):
    followers, counts = defaultdict(set), Counter()
    for sequence in sequences:
        state = 0
        for label, following in zip(sequence, sequence[1:]):  # noqa: RUF007
            state = delta[state][label]
            followers[state, label].add(following)
            counts[state, label] += 1
    return sum(count * math.log(len(followers[key])) for key, count in counts.items())


def lrm():
    for id in ("cgc/Cookie-v0", "cgc/TwoKeys-v0"):
        traces = learning.traces_of(cgc_envs.collect(gym.make(id), 40, seed=0))
        seconds, learned = timed(learning.search, traces, 10, 0)
        compiled = partial(learning.score_delta, traces.tree(), learned.delta)
        plain = partial(plain_score, traces.sequences, learned.delta.tolist())
        assert math.isclose(plain(), compiled())
        ours, peer = rates(*(lambda score=score: score() > 0 for score in (compiled, plain)))
        work = f"LRM on {id[4:-3]}: the search; machines scored"
        report(
            work, f"{seconds:.0f} s; {per_second(ours)}", f"plain Python {peer:.0f}/s", ours / peer, "< 30 s; ≥ 100×"
        )


def formulas_and_splits():
    ten = " & ".join(f"F goal{number}" for number in range(10))
    chain = "true"
    for number in reversed(range(30)):
        chain = f"F(step{number} & {chain})"
    avoiding = chain + " & G !(" + " | ".join(f"hazard{number}" for number in range(10)) + ")"
    for name, formula in (("10 goals in any order", ten), ("30 steps that avoid 10 hazards", avoiding)):
        report(f"`from_ltl`, {name}", f"{timed(cgc_envs.RewardMachine.from_ltl, formula)[0]:.2f} s", goal="< 2 s")
    team = cgc_envs.parallel_env("cgc/Rendezvous-v0", 10)
    events = {agent: list(share.machine.propositions) for agent, share in team.projections.items()}
    fresh = cgc_envs.RewardMachine.from_text(team.machine.to_text())
    seconds, split = timed(cgc_envs.split_machine, fresh, events)
    assert split.is_sound
    report("Splitting and checking the machine of ten agents, 2,048 states", f"{seconds:.2f} s", goal="< 2 s")


def decisions():
    """The mean over 200 random episodes under a fresh guide."""
    env = gym.make("cgc/Warehouse-v0", bays=16)
    guide = cgc_envs.find_guidance(env, cgc_envs.explore(env, seed=0))
    times, choose = [], guide.planner.choose

    def timed_choose(*arguments):
        seconds, goal = timed(choose, *arguments)
        times.append(seconds)
        return goal

    guide.planner.choose = timed_choose
    cgc_envs.collect(SubgoalObservation(env, guide), 200, seed=1)
    report("A decision of the plan, Warehouse with 16 bays", f"{1000 * np.mean(times[1:]):.2f} ms", goal="< 1 ms")


WAITING = """
import tempfile, time
from cgc_sb3 import train
with tempfile.TemporaryDirectory() as folder:
    train({env!r}, folder + "/start-up", **{options!r} | {{"steps": 1000}})
    began = time.perf_counter()
    training = train({env!r}, folder + "/run", **{options!r}).seconds
    print(time.perf_counter() - began, training)
"""


def waiting():
    """A short run comes first in each process, so that the libraries have loaded."""
    tabular = {"algo": "q", "steps": 30_000_000}
    for name, env, options, goal in (
        ("a policy that never finishes", DOORS, {"guide": "none"}, "≤ 1.2×"),
        ("30M tabular steps, LockedDoors", DOORS, tabular, "≤ 2×, < 500 MB"),
        ("30M tabular steps, TaxiAirports", "cgc/TaxiAirports-v0", tabular, "≤ 2×, < 500 MB"),
        ("30M tabular steps, Office", "cgc/Office-v0", tabular, "≤ 2×, < 500 MB"),
    ):
        code = PRINT_MEMORY_LAST + WAITING.format(env=env, options=options)
        runs = [list(map(float, python("-c", code)[1].stdout.split())) for _ in range(3)]
        whole, training, memory = np.median(runs, axis=0)
        ours = f"{whole:.1f} s, {memory / 1000:.0f} MB"
        report(f"A whole run, {name}", ours, f"its training {training:.1f} s", whole / training, goal)


def start_up():
    def best(*arguments):
        return min(python(*arguments)[0] for _ in range(5))

    peer = best("-c", "import gymnasium")
    for name, arguments, goal in (
        ("import cgc_envs", ("-c", "import cgc_envs"), "≤ 1.5×"),
        ("cgc --help", ("-m", "cgc_sb3", "--help"), "≤ 2×"),
    ):
        seconds = best(*arguments)
        report(f"`{name}`, time", f"{seconds:.2f} s", f"`import gymnasium` {peer:.2f} s", seconds / peer, goal)
    code = "import gymnasium, cgc_envs, timeit; print(timeit.timeit(lambda: gymnasium.make({!r}), number=1))"
    firsts = (f"{id[4:-3]} {float(python('-c', code.format(id))[1].stdout):.2f} s" for id in world_ids())
    report("First `gym.make`", ", ".join(firsts), goal="≤ 0.3 s")
    rounds = [time_commands() for _ in range(3)]
    medians = (f"`{name}` {np.median([each[name] for each in rounds]):.1f} s" for name in rounds[0])
    report("Whole commands on LockedDoors", ", ".join(medians), goal="`demo` ≤ 7 s")


def time_commands():
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "demo": ["--out", f"{folder}/run"],
            "list": [],
            "solve": [DOORS],
            "collect": [DOORS, "--out", f"{folder}/data.npz"],
            "findse": [DOORS, "--data", f"{folder}/data.npz"],
            "machine": ["check", PAPERS / "office-faulty.rm"],
            "train": [DOORS, "--out", f"{folder}/other"],
            "eval": [f"{folder}/run"],
            "watch": [f"{folder}/run", "--video", f"{folder}/episode.mp4"],
            "plot": [f"{folder}/run"],
        }
        return {name: cgc(name, *rest)[0] for name, rest in commands.items()}


BENCHMARKS = (guidance, logs, machines, formulas_and_splits, decisions, lrm, waiting, start_up)
