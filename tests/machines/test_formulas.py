import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgc_envs import InputError, RewardMachine
from cgc_envs.machines import formulas
from cgc_envs.machines.analysis import find_faults

NAMES = ("key", "monkey", "F", "2a")
LABEL_SETS = [frozenset(itertools.compress(NAMES, bits)) for bits in itertools.product((0, 1), repeat=len(NAMES))]
ALL = frozenset(LABEL_SETS)

# Each formula comes with its truth table, worked out by set algebra.
atoms = st.sampled_from(
    [*((name, frozenset(s for s in ALL if name in s)) for name in NAMES), ("True", ALL), ("false", frozenset())]
)
cases = st.recursive(
    atoms,
    lambda inner: st.one_of(
        st.builds(lambda word, f: (f"{word}({f[0]})", ALL - f[1]), st.sampled_from(["!", "not ", "~"]), inner),
        st.builds(
            lambda word, f, g: (f"({f[0]}){word}({g[0]})", f[1] & g[1]), st.sampled_from(["&", " and "]), inner, inner
        ),
        st.builds(
            lambda word, f, g: (f"({f[0]}){word}({g[0]})", f[1] | g[1]), st.sampled_from([" | ", " OR "]), inner, inner
        ),
    ),
    max_leaves=10,
)


@given(cases)
def test_formulas_match_their_truth_tables(case):
    text, table = case
    formula = formulas.parse(text)
    assert {labels for labels in ALL if formulas.holds(formula, labels)} == table
    assert formulas.parse(formulas.to_text(formula)) == formula
    assert formulas.witness(formula) in (table or {None})


def test_not_binds_tighter_than_and_than_or():
    assert formulas.parse("!a & b | c") == ("or", ("and", ("not", "a"), "b"), "c")


@pytest.mark.parametrize("text", ["", "a b", "a &", "(a", "a()", "()", "f('x')", "a & !", "(" * 300 + "a" + ")" * 300])
def test_malformed_formulas_are_refused(text):
    with pytest.raises(InputError, match="formula"):
        formulas.parse(text)


@given(st.lists(cases, min_size=1, max_size=6))
def test_constraints_match_their_truth_tables(several):
    constraints, allowed = formulas.Constraints(), ALL
    for text, table in several:
        assert constraints.witness(formulas.parse(text)) in (allowed & table or {None})
        constraints.add(formulas.negate(formulas.parse(text)))
        allowed -= table


@pytest.mark.parametrize("pattern", ["p{} and not p{}", "not p{} and p{}", "p{} or p{}", "not p{} and not p{}"])
def test_checking_the_edges_of_a_state_takes_no_cubic_work(pattern, monkeypatch):
    edges = "".join(f"s -> t : {pattern.format(number, number + 1)}\n" for number in [*range(100), 50])
    machine = RewardMachine.from_text(f"initial s\naccepting t\n{edges}")
    calls, substitute = itertools.count(), formulas.substitute
    monkeypatch.setattr(formulas, "substitute", lambda *arguments: (next(calls), substitute(*arguments))[1])
    [fault] = find_faults(machine)
    assert "line 103" in fault and next(calls) < 20 * 100**2
