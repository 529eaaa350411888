import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cgc_envs
from cgc_envs import InputError, MachineBuilder, RewardMachine
from cgc_envs.machines.analysis import find_faults, state_values
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.table import MachineTable

SIMPLE = "propositions key door\ninitial a\naccepting done\na -> b : key\nb -> done : door; reward 1\n"


@st.composite
def machines(draw):
    states = ["s0", "s1", "initial"]
    features = draw(st.sampled_from([None, {"x": ["s0", "won"], "y": ["s1", "initial", "lost"]}]))
    rewards = st.floats(allow_nan=False, allow_infinity=False)
    builder = MachineBuilder(
        "s0", accepting=["won"], failing=["lost"], states=[*states, "won", "lost"], features=features,
        counters={"n": draw(st.integers(-2, 2)), "m": 0}, default_reward=draw(rewards),
    )  # fmt: skip
    for _ in range(draw(st.integers(0, 6))):
        builder.edge(
            draw(st.sampled_from(states)),
            draw(st.sampled_from([*states, "won", "lost"])),
            draw(st.sampled_from(["a", "not a", "a and (b or not c)", "true", "not (a or b)", "dock-1"])),
            draw(rewards),
            zero=draw(st.sampled_from([[], ["n"]])),
            nonzero=draw(st.sampled_from([[], ["m"]])),
            add=draw(st.dictionaries(st.sampled_from("nm"), st.integers(-3, 3))),
        )
    return builder.build()


@given(machines())
def test_write_then_read_gives_the_same_machine(machine):
    assert RewardMachine.from_text(machine.to_text()) == machine
    assert pickle.loads(pickle.dumps(machine)) == machine


def test_a_counting_machine_pays_back_what_it_counted():
    machine = cgc_envs.task_machine("cgc/LetterWorld-v0")
    state, steps = machine.initial, []
    for labels in ({"A"}, {"A"}, set(), {"B"}, {"C"}, {"C", "unrelated"}, {"C"}):
        state, reward, done = machine.step(state, labels)
        steps.append((state[1][0], reward, done))
    assert steps == [(count, -0.1, False) for count in (1, 2, 2, 2, 1, 0)] + [(0, 1.0, True)]


def test_a_move_to_an_ending_is_ignored_at_reset():
    table = MachineTable(RewardMachine.from_text("initial a\naccepting done\na -> done : x\na -> b : y\nb -> a : x"))
    assert [table.states[table.start(mask)] for mask in (1, 2)] == ["a", "b"]


def test_reward_functions_get_the_step_and_survive_a_file():
    def effort(obs, action, next_obs, info):
        return next_obs - obs

    machine = MachineBuilder("a").edge("a", "a", "x", effort).build()
    assert machine.step("a", {"x"}, (1, 0, 5, {})) == ("a", 4.0, False)
    assert RewardMachine.from_text(machine.to_text(), rewards={"effort": effort}) == machine
    with pytest.raises(InputError, match="pays by a function"):
        machine.step("a", {"x"})


def test_masks_past_63_propositions_do_not_overflow():
    propositions = Propositions(f"p{number}" for number in range(70))
    assert propositions.names(propositions.array([propositions.mask({"p69", "p0"})])[0]) == {"p69", "p0"}


def test_files_as_people_save_them(write):
    messy = "\ufeff\r\n  # a comment\r\n" + SIMPLE.replace("initial", "Initial: ").replace("\n", " \r\n\r\n").rstrip()
    assert RewardMachine.load(write("m.rm", messy)) == RewardMachine.from_text(SIMPLE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (": key", ": kye", "line 4: unknown proposition 'kye'; did you mean 'key'"),
        ("-> done", "-> donne", "line 5: unknown state 'donne'; did you mean 'done'"),
        ("accepting", "acepting", "line 3: unknown keyword 'acepting'; did you mean 'accepting'"),
        ("a -> b :", "a -> b", "line 4: write an edge as"),
        ("reward 1", "reward exit(1)", "line 5: a reward must be a plain number"),
        ("reward 1", "reward 1e999", "line 5: a reward must be a plain number"),
        ("reward 1", "n += 1", "line 5: unknown counter 'n'"),
        ("initial a", "reward-machine 2", "line 2: machine format 2 is newer"),
        ("initial a", "", "no initial state"),
        ("b -> done", "done -> a : key\nb -> done", "line 5: an edge leaves 'done'"),
    ],
)
def test_mistakes_name_the_file_the_line_and_the_cause(write, old, new, message):
    with pytest.raises(InputError, match=rf"m\.rm.*{message}"):
        RewardMachine.load(write("m.rm", SIMPLE.replace(old, new)))


def test_check_finds_dead_edges_and_unreachable_states():
    text = "initial a\ncounters n\na -> a : x or y\na -> b : x\na -> a : z and not z\nb -> a : x; n == 0\nb -> a : x"
    faults = "\n".join(find_faults(RewardMachine.from_text(text)))
    assert faults.count("\n") == 2
    assert "line 4: the edge `a -> b : x` can never fire: earlier edges cover it" in faults
    assert "line 5" in faults and "'b' cannot be reached" in faults
    assert find_faults(RewardMachine.from_text(SIMPLE)) == []


def test_state_values_count_the_counter_down():
    values = state_values(cgc_envs.task_machine("LetterWorld-v0"), 0.9)
    assert [values["repay", (owed,)] for owed in range(3)] == pytest.approx([1, 0.8, 0.62])


def test_dot_keeps_names_as_text():
    dot = MachineBuilder("node").edge("node", "node", "a.b and not c").build().to_dot()
    assert '"node" -> "node" [label="a.b and not c"];' in dot
    with pytest.raises(InputError, match="cannot name a state"):
        MachineBuilder('a" [x').build()


@pytest.mark.parametrize("lines", [("counters m", "counters n"), ("feature f: s", "feature g: t")])
def test_machines_that_show_their_states_in_another_order_differ(lines):
    rest = "initial s\naccepting t\ns -> t : a"
    one, same, other = (RewardMachine.from_text("\n".join([*order, rest])) for order in (lines, lines, lines[::-1]))
    assert one == same != other
