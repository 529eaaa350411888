import json
import subprocess
import sys

import imageio_ffmpeg
import pytest

import cgc_envs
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
    assert result["train_steps"] + result["observational_steps"] <= 50_000 and round(result["best_steps"], 1) == 63.8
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
    assert cgc("plot", "run", "--out", "x.pdf")[0] == 0 and (tmp_path / "x.pdf").read_bytes().startswith(b"%PDF")
    assert as_json(cgc, "eval run --episodes 5 --last")["policy"] == "last"
    assert imageio_ffmpeg.count_frames_and_secs("a.mp4")[0] > 8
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
        ("findse TaxiAirports-v0 --data mine.csv", "missing column"),
        ("train TaxiAirports-v0 --out .", "already exists"),
        ("train TaxiAirports-v0 --algo ppo --counterfactual", "on-policy"),
        ("train Office-v0 --guide linear", "hidden in places"),
        ("train TwoKeys-v0 --guide branching", "use --guide task"),
        ("train Office-v0 --prior uniform", "no prior to choose"),
        ("train Office-v0 --guide task --data-steps 100", "it has no data"),
        ("train Office-v0 --data mine.csv --data-steps 100", "cannot go with --data"),
        ("train LockedDoors-v0 --data-env-arg slp=0.1", "did you mean 'slip'"),
        ("train LockedDoors-v0 --frames 4 --agents 2", "lone agent"),
        ("train Office-v0 --set gama=0.5", "did you mean 'gamma'"),
        ("train Office-v0 --device gpu", "device 'gpu'"),
        ("train TaxiAirports-v0 --agents 9", "from 1 to 8"),
        ("train Office-v0 --algo q --device gpu", "device 'gpu'"),
        ("train Office-v0 --algo dqm", "did you mean 'dqrm'"),
        ("train Office-v0 --set gamma=0.5 --set gamma=0.6", "given twice"),
        ("train Office-v0 --set buffer_size=1e9 --steps 1000000000", "memory"),
        ("train Office-v0 --set net_arch=wide", "net_arch must be a whole number"),
        ("train Office-v0 --set batch_size=true", "batch_size must be a whole number"),
        ("train Office-v0 --algo ppo --set n_steps=1 --set n_envs=1", "at least 2"),
        ("train Office-v0 --algo ppo --set reward_scale=1e300", "reward_scale must be less"),
        ("train Office-v0 --algo q --set initial_value=nan", "initial_value must be a finite"),
        ("train Cookie-v0 --algo lrm-dqrm --set search_effort=0", "search_effort must be greater"),
        ("train Office-v0 --seed 12345678901234567890123", "--seed"),
        ("train Office-v0 --env-arg max_episode_steps=12345678901234567890123", "too large"),
        ("train Office-v0 --guide task --data mine.csv", "--data is for"),
        ("collect Office-v0 --out a.npz --epsilon 0.5", "--epsilon has no effect"),
        ("findse TaxiAirports-v0 --out a.rm --picture a.bmp", "a.bmp: the name must end in"),
        ("machine learn --data mine.csv --env-arg slip=0", "--env-arg has no effect"),
        ("machine learn mine.csv --steps 5", "--steps has no effect"),
        ("machine learn Cookie-v0 --data mine.csv", "either"),
        ("machine convert mine.csv b.rm --out c.rm", "one machine and one output"),
        ("reproduce office --scheduler 127.0.0.1:1 --jobs 2", "--jobs has no effect"),
        ("solve LockedDoors-v0 --env-arg slip=true", "slip must be a number"),
        ("play Office-v0 --env-arg render_mode=human", "unknown argument 'render_mode'"),
        ("reproduce office --out .", "already exists"),
        ("plot . --out a.jpg", "a figure is drawn as"),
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


def test_the_slower_of_two_commands_leaves_the_others_file(cgc, write, tmp_path, monkeypatch):
    def collect_while_another_finishes(*arguments, collect=cgc_envs.collect, **keywords):
        write("data.npz", "the other's")
        return collect(*arguments, **keywords)

    monkeypatch.setattr(cgc_envs, "collect", collect_while_another_finishes)
    status, _, err = cgc("collect", "TaxiAirports-v0", "--episodes", 5, "--out", "data.npz")
    assert status == 2 and "data.npz" in err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("data.npz", "the other's")]


@pytest.mark.parametrize("name", ["v.mp4", "v.gif"])
def test_a_video_on_a_full_disk_is_an_error_and_leaves_no_file(name, tmp_path):
    code = (
        "import resource, numpy; from cgc_envs.render.video import write_video;"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096));"
        f"write_video({name!r}, numpy.random.default_rng(0).integers(255, size=(9, 64, 64, 3), dtype='uint8'))"
    )
    assert b"OSError" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr
    assert list(tmp_path.iterdir()) == []


def test_help_loads_nothing_heavy():
    code = "import sys, cgc_sb3.cli as c; c.main(['train', '--help']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "recurrent-" in out and not {"torch", "numba", "pydantic", "numpy"} & set(out.split())
