import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgc_envs import InputError, RewardMachine, task_machine
from cgc_envs.machines.analysis import find_faults
from cgc_envs.machines.dialects import detect

ICARTE = """0 # start
[2, 3]
(0,0,'!key & !w',ConstantRewardFunction(0))
(0,1,'key&!w',ConstantRewardFunction(0))
(1,1,'!(x|w)',ConstantRewardFunction(0))
(1,2,'x&!w',ConstantRewardFunction(1))
(1,3,'x&w',ConstantRewardFunction(-1))
(1,2,'w&y',ConstantRewardFunction(0))
(2,0,'True',ConstantRewardFunction(5))
"""
QRM = (
    "0\n(0,1,'a',ConstantRewardFunction(0))\n(1,2,'b',ConstantRewardFunction(1))\n(1,3,'c',ConstantRewardFunction(0))\n"
)
QRM += "(2,2,'True',ConstantRewardFunction(0))"
NEARY = "0 # initial\n(0, 1, 'by', 0)\n(1, 2, 'b', 1)\n(2, 2, 'True', 0)"


def test_dialects_are_told_apart():
    assert list(map(detect, (ICARTE, QRM, NEARY, "initial a"))) == ["icarte", "qrm", "neary", "cgc"]


@pytest.mark.parametrize(
    ("text", "state", "labels", "reward", "ending"),
    [
        (ICARTE, "0", {"monkey"}, 0, None),
        (ICARTE, "1", {"x"}, 1, "accepting"),
        (ICARTE, "1", {"x", "w"}, -1, "failing"),
        (ICARTE, "1", {"w", "y"}, 0, "failing"),  # the accepting state, but entered without a reward
        (ICARTE, "1", {"w"}, 0, "failing"),  # no match
        (ICARTE, "2", set(), 0, "accepting"),
        (QRM, "1", {"z"}, 0, None),
        (QRM, "1", {"b"}, 1, "accepting"),
        (QRM, "1", {"c"}, 0, "failing"),
        (NEARY, "0", {"b"}, 0, None),
        (NEARY, "1", {"b"}, 1, "accepting"),
    ],
)
def test_each_dialect_keeps_its_meaning_also_when_converted(text, state, labels, reward, ending):
    original = RewardMachine.from_text(text)
    for machine in (original, RewardMachine.from_text(original.to_text())):
        target, paid, done = machine.step(state, labels)
        assert (paid, done) == (reward, ending is not None)
        assert target in getattr(machine, ending) if ending else target == state


def test_edges_that_the_reader_adds_are_not_faults():
    assert (
        find_faults(
            RewardMachine.from_text("0\n[1]\n(0,1,'a',ConstantRewardFunction(1))\n(0,0,'!a',ConstantRewardFunction(0))")
        )
        == []
    )


def test_named_rewards_come_from_the_caller():
    text = "0\n[]\n(0,0,'True',RewardControl())"
    with pytest.raises(InputError, match=r"line 3: the reward RewardControl\(\) needs a function"):
        RewardMachine.from_text(text)
    machine = RewardMachine.from_text(text, rewards={"RewardControl": lambda o, a, n, info: info["ctrl"]})
    assert machine.step("0", set(), (0, 0, 0, {"ctrl": -2}))[1] == -2


def test_code_is_never_run(tmp_path):
    with pytest.raises(InputError, match=r"line 3.*never run"):
        RewardMachine.from_text(f"0\n[]\n(0,0,'a',ConstantRewardFunction(open({str(tmp_path / 'x')!r}, 'w')))")
    assert not (tmp_path / "x").exists()


@settings(max_examples=400)
@given(
    st.sampled_from([ICARTE, QRM, NEARY, task_machine("LetterWorld-v0").to_text()]),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 5), st.text("0129-[](),'\"!&|#;:>=+.\n aZé²\0", max_size=3)),
        max_size=3,
    ),
)
def test_damaged_files_are_read_or_refused(text, edits):
    for where, removed, added in edits:
        at = int(where * len(text))
        text = text[:at] + added + text[at + removed :]
    try:
        machine = RewardMachine.from_text(text)
    except InputError as error:
        assert str(error).startswith("machine")
    else:
        assert RewardMachine.from_text(machine.to_text()) == machine


def test_negative_states_and_misspelt_rewards():
    text = "0\n[-1]\n(0,-1,'a',ConstantRewardFunction(1))"
    assert RewardMachine.from_text(text).step("0", {"a"}) == ("minus1", 1, True)
    with pytest.raises(InputError, match=r"line 3: .*did you mean 'ConstantRewardFunction'"):
        RewardMachine.from_text(text.replace("Function", "Funcion"))
