import json

import pytest

from cgc_envs import Episodes, RewardMachine


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, no_waiting):
    monkeypatch.chdir(tmp_path)


def as_json(cgc, line):
    status, out, err = cgc(*line.split(), "--json")
    assert status == 0, err
    return json.loads(out)


def test_the_demo_runs_the_main_job(cgc, tmp_path):
    result = as_json(cgc, "demo --out demo")
    assert result["success_rate"] >= 0.99 and result["mean_success_steps"] <= 70 and result["sequence"][-1] == "red"
    assert (result["train_steps"], round(result["best_steps"], 1)) == (50_000, 63.8) and result[
        "observational_steps"
    ] > 10**6
    assert all((tmp_path / "demo" / name).stat().st_size > 10_000 for name in ("episode.gif", "learning_curve.png"))


def test_from_data_to_a_watched_run(cgc, tmp_path):
    world = "TaxiAirports-v0 --env-arg traveller1=0.1,0.8,0.1"
    assert "cgc/TaxiAirports-v0" in as_json(cgc, "list")["worlds"]
    best = as_json(cgc, f"solve cgc/{world}")["best_steps"]
    assert as_json(cgc, f"collect {world} --episodes 2000 --out data.npz")["episodes"] == 2000
    found = as_json(cgc, "findse TaxiAirports-v0 --data data.npz --plan linear --out plan.rm --picture p.png")
    assert found["sequence"] == ["airport2", "airport3"] and found["posterior"]["traveller1"]["airport2"] > 0.75
    assert as_json(cgc, "machine check plan.rm --env TaxiAirports-v0")["faults"] == []
    as_json(cgc, f"train {world} --algo q --steps 30000 --data data.npz --set epsilon=0.2 --out run")
    assert as_json(cgc, "eval run --episodes 4000")["mean_steps"] == pytest.approx(best, rel=0.05)
    assert as_json(cgc, "collect TaxiAirports-v0 --policy run --episodes 500 --out expert.npz")["steps"] < 5000
    assert Episodes.load("expert.npz").observations[""].shape[1] == 4
    assert cgc("watch", "run", "--video", "a.mp4")[0] == cgc("watch", "run")[0] == cgc("plot", "run")[0] == 0
    assert all((tmp_path / name).exists() for name in ("p.png", "a.mp4", "run/plot.svg", "run/plot.csv"))


def test_machine_commands(cgc, write, tmp_path):
    write("m.txt", "0\n[1]\n(0,1,'a',ConstantRewardFunction(1))\n(0,0,'a&b',ConstantRewardFunction(0))")
    status, out, _ = cgc("machine", "check", "m.txt", "--strict")
    assert status == 1 and "line 4" in out
    assert cgc("machine", "convert", "m.txt", "--out", "m.rm")[0] == cgc("machine", "show", "m.rm")[0] == 0
    assert RewardMachine.load("m.rm") == RewardMachine.load("m.txt") and (tmp_path / "m.png").exists()
    write("log.csv", "episode,labels\n1,a\n1,c\n1,d\n2,b\n2,c\n2,e")
    learned = as_json(cgc, "machine learn log.csv --effort 0.01")
    assert (learned["score"], learned["states"]) == (0, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve LockedDoor-v0", "did you mean 'LockedDoors-v0'"),
        ("solve LockedDoors-v0 --env-arg slip=2", "slip must be a number from 0 to 1"),
        ("solve LockedDoors-v0 --env-arg slp=0", "did you mean 'slip'"),
        ("solve LockedDoors-v0 --env-arg slip", "NAME=VALUE"),
        ("solve LockedDoors-v0 --env-arg map=none.map", "none.map: no such file"),
        ("solve TaxiAirports-v0 --env-arg traveller1=0.5,0.5,0.5", "sum to 1.5"),
        ("solve Office-v0 --env-arg task=patrl", "did you mean 'patrol'"),
        ("collect TaxiAirports-v0 --out mine.csv", "already exists"),
        ("collect TaxiAirports-v0 --out data.txt", ".npz or .csv"),
        ("findse Office-v0", "does not say what is hidden"),
        ("findse TaxiAirports-v0 --data mine.csv", "missing column"),
        ("train TaxiAirports-v0 --out .", "already exists"),
        ("train TaxiAirports-v0 --algo ppo --counterfactual", "on-policy"),
        ("train LockedDoors-v0 --counterfactual", "what is hidden"),
        ("train Office-v0 --guide branching", "hidden in places"),
        ("train Office-v0 --set gama=0.5", "did you mean 'gamma'"),
        ("train Office-v0 --device gpu", "device 'gpu'"),
        ("train TaxiAirports-v0 --agents 9", "from 1 to 8"),
        ("demo --out .", "already exists"),
        ("eval nowhere", "no such folder"),
        ("plot .", "holds no runs"),
        ("reproduce ofice", "did you mean 'office'"),
    ],
)
def test_a_mistake_gets_its_cause_and_status_2_and_writes_nothing(cgc, write, tmp_path, line, message):
    write("mine.csv", "precious")
    status, out, err = cgc(*line.split())
    assert (status, out) == (2, "") and message in err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.csv", "precious")]
