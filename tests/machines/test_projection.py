import itertools
import random
import time

import pytest

from cgc_envs import InputError, MachineBuilder, RewardMachine, split_machine

BUTTONS = """
initial 0
accepting 7
0 -> 1 : yellow
1 -> 2 : green
2 -> 3 : on2
2 -> 4 : on3
3 -> 2 : off2
3 -> 5 : on3
4 -> 2 : off3
4 -> 5 : on2
5 -> 4 : off2
5 -> 3 : off3
5 -> 6 : red
6 -> 7 : goal; reward 1
"""
SEEN = {
    "one": ["yellow", "red", "goal"],
    "two": ["yellow", "green", "on2", "off2", "red"],
    "three": ["green", "on3", "off3", "red"],
}


def test_buttons_splits_soundly():
    split = split_machine(RewardMachine.from_text(BUTTONS), SEEN)
    assert split.is_sound and [len(share.machine.states) for share in split.projections.values()] == [4, 5, 4]
    machine = split.projections["three"].machine
    state, rewards = machine.initial, []
    for event in ["red", "green", "on3", "off3", "red", "on3", "red"]:
        state, reward, done = machine.step(state, {event})
        rewards.append(reward)
    assert rewards == [0] * 6 + [1] and done


def test_a_split_that_loses_an_ordering_fails():
    split = split_machine(RewardMachine.from_text(BUTTONS), SEEN | {"three": ["on3", "off3", "red"]})
    assert not split.is_sound and split.counterexample.trace == ("on3",)


def test_ten_agents_rendezvous_is_split_quickly():
    builder, agents = MachineBuilder("meet0", accepting=["leave1023"]), range(10)
    for there, agent in itertools.product(range(1024), agents):
        is_there = there >> agent & 1
        builder.edge(f"meet{there}", f"meet{there ^ 1 << agent}", f"off{agent}" if is_there else f"on{agent}")
        if not is_there:
            builder.edge(f"leave{there}", f"leave{there | 1 << agent}", f"goal{agent}")
    machine = builder.edge("meet1023", "leave0", "met").build()
    assert (len(machine.states), len(machine.definition.edges)) == (2048, 15361)
    began = time.process_time()
    split = split_machine(machine, {str(n): [f"on{n}", f"off{n}", "met", f"goal{n}"] for n in agents})
    assert time.process_time() - began < 2
    assert split.is_sound and {len(share.machine.states) for share in split.projections.values()} == {4}


def merged_by_hand(moves, seen):
    group = {state: frozenset([state]) for pair, target in moves.items() for state in (pair[0], target)}
    while True:
        pairs = [(state, target) for (state, event), target in moves.items() if event not in seen]
        for (one, event), (other, same) in itertools.combinations(moves, 2):
            if event == same and event in seen and group[one] == group[other]:
                pairs.append((moves[one, event], moves[other, event]))
        joined = next((group[one] | group[other] for one, other in pairs if group[one] != group[other]), None)
        if joined is None:
            return group
        group |= dict.fromkeys(joined, joined)


def shortest_disagreements(moves, seen_by):
    """Runs the team and the merged machines on every trace of up to five events, which reaches all states."""
    groups = [merged_by_hand(moves, seen) for seen in seen_by]
    own = [{(group[state], event): group[target] for (state, event), target in moves.items()} for group in groups]
    runs, wrong = [((), "0", [group["0"] for group in groups])], set()
    while runs and len(runs[0][0]) <= 5:
        wrong |= {trace for trace, team, states in runs if (team == "4") != all("4" in state for state in states)}
        if wrong:
            break
        earlier, runs = runs, []
        for (trace, team, states), event in itertools.product(earlier, "abc"):
            after = [m.get((s, event)) if event in seen else s for m, s, seen in zip(own, states, seen_by)]
            taken = None not in after and any(event in seen for seen in seen_by)
            if taken != ((team, event) in moves):
                wrong.add((*trace, event))
            elif taken:
                runs.append(((*trace, event), moves[team, event], after))
    return wrong


def test_the_check_agrees_with_comparing_traces():
    rng, verdicts = random.Random(0), []
    for _ in range(400):
        moves = {(rng.choice("0123"), rng.choice("abc")): rng.choice("01234") for _ in range(rng.randrange(3))}
        moves |= {(str(state), rng.choice("abc")): str(state + 1) for state in range(4)}
        builder = MachineBuilder("0", accepting=["4"], propositions=list("abc"))
        for (state, event), target in moves.items():
            builder.edge(state, target, event)
        seen_by = [rng.sample("abc", rng.choice([1, 2, 2, 3])) for _ in range(rng.randint(2, 3))]
        split = split_machine(builder.build(), {str(agent): seen for agent, seen in enumerate(seen_by)})
        wrong = shortest_disagreements(moves, seen_by)
        assert split.counterexample.trace in wrong if wrong else split.is_sound
        sizes = [len(set(merged_by_hand(moves, seen).values())) for seen in seen_by]
        assert [len(share.machine.states) for share in split.projections.values()] == sizes
        verdicts.append(split.is_sound)
    assert 80 < sum(verdicts) < 320


@pytest.mark.parametrize(
    ("text", "events", "message"),
    [
        (BUTTONS, {"one": ["yelow"]}, "event of one 'yelow'; did you mean 'yellow'"),
        (BUTTONS, {}, "at least one agent"),
        ("counters n\n" + BUTTONS, SEEN, "counters"),
        ("initial s\naccepting t\ns -> t : not a", {"one": "a"}, "when nothing happens"),
        ("initial s\naccepting t\ns -> t : a and b", {"one": "a"}, "single events"),
    ],
)
def test_what_cannot_be_split_is_refused(text, events, message):
    with pytest.raises(InputError, match=message):
        split_machine(RewardMachine.from_text(text), events)


def test_the_command_writes_a_sound_split_and_explains_another(cgc, write, tmp_path):
    agents = [f"--agent={agent}={','.join(events)}" for agent, events in SEEN.items()]
    command = ["machine", "split", write("team.rm", BUTTONS), "--out", tmp_path / "roles"]
    status, out, _ = cgc(*command, *agents[:2], "--agent=three=on3,off3,red")
    assert status == 1 and "Not sound: on `on3`" in out and not (tmp_path / "roles").exists()
    assert cgc(*command, *agents)[0] == 0
    assert [len(RewardMachine.load(tmp_path / "roles" / f"{agent}.rm").states) for agent in SEEN] == [4, 5, 4]
    (tmp_path / "roles" / "one.rm").unlink()
    assert "already exists" in cgc(*command, *agents)[2] and len(list((tmp_path / "roles").iterdir())) == 2
