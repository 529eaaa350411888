import itertools
import random
import time

import gymnasium as gym
import pytest

import cgc_envs
from cgc_envs import InputError, RewardMachine
from cgc_envs.machines.analysis import find_faults
from cgc_envs.machines.given_task import as_machine
from cgc_envs.machines.ltl import diagrams
from cgc_envs.machines.syntax import TEMPORAL, parse

LABEL_SETS = [frozenset(labels) for size in range(4) for labels in itertools.combinations("abc", size)]


def random_formula(rng, depth):
    if depth == 0 or rng.random() < 0.1:
        return (rng.choice([*"abc" * 6, "true", "false"]),)
    operator = rng.choice(["!", "X", "WX", "F", "F", "G", "U", "U", "R", "&", "&", "|", "->", "<->"])
    return (operator, *(random_formula(rng, depth - 1) for _ in range(1 if operator in TEMPORAL.unary else 2)))


def written(formula):
    operator, *operands = formula
    parts = [f"({written(operand)})" for operand in operands]
    return " ".join([*parts[:-1], operator, *parts[-1:]])


def holds(formula, trace):
    """The textbook meaning of a formula on a finite trace, which may be empty."""
    operator, *operands = formula
    if not operands:
        return operator == "true" or (bool(trace) and operator in trace[0])
    one, other, rests = operands[0], operands[-1], [trace[start:] for start in range(len(trace))]
    return {
        "!": lambda: not holds(one, trace),
        "&": lambda: holds(one, trace) and holds(other, trace),
        "|": lambda: holds(one, trace) or holds(other, trace),
        "->": lambda: not holds(one, trace) or holds(other, trace),
        "<->": lambda: holds(one, trace) == holds(other, trace),
        "X": lambda: len(trace) > 1 and holds(one, trace[1:]),
        "WX": lambda: len(trace) <= 1 or holds(one, trace[1:]),
        "F": lambda: any(holds(one, rest) for rest in rests),
        "G": lambda: all(holds(one, rest) for rest in rests),
        "U": lambda: any(holds(other, r) and all(holds(one, e) for e in rests[:n]) for n, r in enumerate(rests)),
        "R": lambda: not holds(("U", ("!", one), ("!", other)), trace),
    }[operator]()


@pytest.fixture(scope="module")
def translated():
    """Random formulas, each with its machine or the message that refuses it."""
    rng, pairs = random.Random(0), []
    for _ in range(400):
        formula = random_formula(rng, rng.randint(2, 4))
        try:
            pairs.append((formula, RewardMachine.from_ltl(written(formula))))
        except InputError as error:
            pairs.append((formula, str(error)))
    assert sum(isinstance(machine, RewardMachine) and len(machine.states) > 3 for _, machine in pairs) > 50
    return pairs


def test_a_machine_accepts_at_the_first_step_at_which_its_formula_holds(translated):
    rng = random.Random(1)
    for formula, machine in translated:
        assert ("before anything" in str(machine)) == holds(formula, [])
        for _ in range(0 if holds(formula, []) else 25):
            trace = rng.choices(LABEL_SETS, k=6)
            satisfied = [holds(formula, trace[: length + 1]) for length in range(6)]
            if isinstance(machine, str):
                assert "no trace satisfies" in machine and not any(satisfied)
                continue
            state = machine.initial
            for step, labels in enumerate(trace):
                state, reward, done = machine.step(state, labels)
                assert reward == satisfied[step] == (state in machine.accepting), written(formula)
                if done:
                    assert reward or not any(satisfied)
                    break


def test_a_machine_is_minimal_fails_as_soon_as_it_must_and_can_be_saved(translated):
    for formula, machine in translated:
        if isinstance(machine, str):
            continue
        after = {state: [machine.step(state, labels)[0] for labels in LABEL_SETS] for state in machine.states}
        # Table filling. A state that cannot be told from "nowhere" accepts nothing.
        after["nowhere"] = ["nowhere"] * len(LABEL_SETS)
        alike = {pair for pair in itertools.product(after, repeat=2) if pair.count("done") != 1}
        while apart := {(one, other) for one, other in alike if not alike >= set(zip(after[one], after[other]))}:
            alike -= apart
        assert {one for one, other in alike if one != other} - {"nowhere"} == machine.failing, written(formula)
        assert len(machine.failing) <= 1 and not find_faults(machine)
        assert RewardMachine.from_text(machine.to_text()) == machine


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("!a U b R c & d | e -> f <-> g", "(((((!a) U (b R c)) & d) | e) -> f) <-> g"),
        ("a <-> b -> c | d & e U f R X g", "a <-> (b -> (c | (d & (e U (f R (X g))))))"),
        ("a U b U c -> d -> e", "(a U (b U c)) -> (d -> e)"),
        ("~a&&b||c=>d<=>TRUE", "!a & b | c -> d <-> true"),
        ("not a and b or c->d", "!a & b | c -> d"),
        ("GF a & XWX(b) & F!c", "G(F(a)) & X(WX(b)) & F(!c)"),
    ],
)
def test_precedence_and_spellings(text, meaning):
    assert parse(text, TEMPORAL) == parse(meaning, TEMPORAL)


def test_names_may_begin_like_operators():
    machine = RewardMachine.from_ltl("F Goal & F(Fuel U X1) & F room-2")
    assert list(machine.propositions) == ["Goal", "Fuel", "X1", "room-2"]


def in_order(step):
    formula = "a29"
    for number in reversed(range(29)):
        formula = f"a{number} & {step}({formula})"
    return f"{step}({formula})"


SAFE = "!(" + " | ".join(f"h{number}" for number in range(10)) + ")"


@pytest.mark.parametrize(
    ("formula", "n_states"),
    [
        (" & ".join(f"F a{number}" for number in range(10)), 1024),
        (in_order("F") + "".join(f" & G !h{number}" for number in range(10)), 32),
        (in_order(f"{SAFE} U "), 32),
    ],
    ids=["ten goals", "a sequence with G", "a sequence with U"],
)
def test_large_formulas_translate_quickly(formula, n_states):
    began = time.process_time()
    assert len(RewardMachine.from_ltl(formula).states) == n_states
    assert time.process_time() - began < 2


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "position 1: .*expected a label.*ends"),
        ("F(a & )", r"position 7: .*expected a label.*found '\)'"),
        ("F(a & F b", r"position 10: .*close the '\(' at position 2"),
        ("F a b", "position 5: .*expected an operator.*found 'b'"),
        ("F a)", r"position 4: .*found '\)'"),
        ("a U U b", "position 5: .*found 'U'"),
        ("F a ^ b", r"position 5: .*found '\^'"),
        ("(" * 5000 + "a", "nested more than"),
        ("G !plant", r"no task: add a goal, as in `F goal & \(G !plant\)`"),
        ("F a & G !a", "no trace satisfies"),
        ("F(a & " + "X " * 14 + "b)", "over 5,000 states"),
        ("F(" + " & ".join(f"(a{n} | b{n})" for n in range(20)) + ")", "too large"),
        (" | ".join(f"a{n}" for n in range(300)), "at most 250 labels"),
        (None, "must be text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_formulas_are_refused_with_the_place_and_the_cause(formula, message):
    with pytest.raises(InputError, match=message):
        RewardMachine.from_ltl(formula)


def test_work_is_limited(monkeypatch):
    monkeypatch.setattr(diagrams, "MAX_OPERATIONS", 1000)
    with pytest.raises(InputError, match="too large"):
        RewardMachine.from_ltl(" & ".join(f"F a{number}" for number in range(30)))


def test_a_formula_is_a_task_for_a_world_and_in_a_problem_file(write):
    formula = "F(coffee & F office) & G !plant"
    assert cgc_envs.solve("Office-v0", task=formula).best_steps == 15
    problem = cgc_envs.Problem.load(write("problem.toml", f'task = "{formula}"\n[things.cup]\nsteps = ["coffee"]'))
    assert problem.task == cgc_envs.task_machine("Office-v0", task=formula) == RewardMachine.from_ltl(formula)
    with pytest.raises(InputError, match=r"formula 'F cofee'.*did you mean 'coffee'"):
        gym.make("cgc/Office-v0", task="F cofee")


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("patrl", "did you mean 'patrol'"),
        ("coffee and mail", "did you mean 'coffee-and-mail'"),
        ("office", "a formula needs an operator"),
        ("my task (1).rm", "no such file"),
        ("~/F/task", "unknown task or machine file"),
        ("F(coffee", "position 9"),
        (3, "a task must be"),
    ],
)
def test_a_task_that_is_not_found_gets_the_message_for_what_was_meant(task, message):
    with pytest.raises(InputError, match=message):
        gym.make("cgc/Office-v0", task=task)


def test_a_file_wins_over_a_formula_of_the_same_name(write, tmp_path):
    write("F a", "initial s\naccepting t\ns -> t : b")
    assert list(as_machine("F a", folder=tmp_path).propositions) == ["b"]


def test_the_commands_take_a_formula(cgc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    formula = "F(mail & F office) & G !plant"
    assert cgc("machine", "convert", formula)[1] == RewardMachine.from_ltl(formula).to_text()
    assert "4 states, 5 edges; no faults" in cgc("machine", "check", formula, "--env", "Office-v0")[1]
    assert cgc("machine", "show", formula)[0] == 0 and (tmp_path / "machine.png").exists()
    assert "29.0000 steps" in cgc("solve", "Office-v0", "--env-arg", f"task={formula}")[1]
    assert "missing.rm: no such file" in cgc("machine", "show", "missing.rm")[2]
