import pytest

import cgc_envs
from cgc_envs.tabular import solver


@pytest.mark.parametrize(
    ("id", "arguments", "best", "informed"),
    [
        ("LockedDoors-v0", {}, 63.8276, 58.9713),
        ("LockedDoors-v0", {"slip": 0}, 59.0938, 54.6206),
        ("TaxiAirports-v0", {}, 5.6925, 5.0925),
        ("LetterWorld-v0", {}, 10, 10),
        ("Office-v0", {"task": "coffee"}, 15, 15),
        ("Office-v0", {"task": "mail"}, 29, 29),
        ("Office-v0", {}, 29, 29),
        ("Office-v0", {"task": "patrol"}, 30, 30),
        ("TwoKeys-v0", {}, 66.1844, 63.3460),
        ("Cookie-v0", {}, None, None),
        ("Office-v0", {"slip": 0.1}, None, None),  # a slip onto a plant can never be ruled out
    ],
)
def test_reference_values(id, arguments, best, informed):
    solution = cgc_envs.solve(id, **arguments)
    assert (solution.best_steps, solution.full_information_steps) == pytest.approx((best, informed), abs=5e-5)


def test_letter_world_return():
    assert cgc_envs.solve("LetterWorld-v0").best_return == pytest.approx(0.1)


def test_too_many_beliefs_are_refused(monkeypatch):
    monkeypatch.setattr(solver, "MAX_BELIEFS", 100)
    with pytest.raises(cgc_envs.InputError, match="more than 100 beliefs"):
        cgc_envs.solve("TwoKeys-v0")
