"""Every snippet and command in the docs runs, a page at a time, and so does every script."""

import dataclasses
import doctest
import importlib
import inspect
import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from cgc_envs.envs.registry import TEAM_WORLDS
from cgc_envs.wrappers import GuidedShaping, SubgoalObservation
from cgc_sb3 import QLearning
from cgc_sb3.runs import algorithms

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED_PAGES = sorted((ROOT / "tests" / "data" / "released-docs").glob("*.md"))
BLOCK = re.compile(r'^```(\w+)(?: title="(.+)"|( skip))?\n((?s:.*?))^```', re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, no_waiting):
    """Also cuts long training short; `make test-learning` runs it in full."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)  # for the examples
    monkeypatch.setattr("cgc_envs.render.window.Window.next_key", lambda window: None)
    for base in (OffPolicyAlgorithm, OnPolicyAlgorithm):

        def learn(self, total_timesteps, *args, full=base.learn, **kwargs):
            return full(self, total_timesteps if total_timesteps < 50_000 else 500, *args, **kwargs)

        monkeypatch.setattr(base, "learn", learn)
    ids = set(gym.registry)
    yield
    for id in gym.registry.keys() - ids:
        del gym.registry[id]
    TEAM_WORLDS.pop("mine/Relay-v0", None)
    sys.modules.pop("examples.minigrid_fetch", None)


def blocks_of(page):
    return BLOCK.findall(page.read_text())


def run_blocks(page, cgc):
    namespace = {}
    for language, title, skip, code in blocks_of(page):
        if title:
            Path(title).write_text(code)
        elif language == "python" and not skip:
            exec(compile(code, page.name, "exec"), namespace)
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith("cgc "):
                status, _, err = cgc(*shlex.split(line.replace("50000", "1000"), comments=True)[1:])
                assert status == 0, err


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_snippets(page, cgc):
    run_blocks(page, cgc)


@pytest.mark.parametrize("page", RELEASED_PAGES, ids=lambda page: page.name)
def test_the_released_snippets_still_run(page, cgc):
    if blocks_of(page) in map(blocks_of, PAGES):
        pytest.skip("they are today's snippets too")
    run_blocks(page, cgc)


def test_a_new_algorithm_takes_one_file(cgc, tmp_path, monkeypatch):
    (code,) = (code for _, title, _, code in blocks_of(ROOT / "docs" / "development.md") if title == "a2c.py")
    Path("a2c.py").write_text(code)
    monkeypatch.setattr(algorithms, "__path__", [*algorithms.__path__, str(tmp_path)])
    assert "SB3's A2C" in cgc("list")[1]
    command = ["train", "TaxiAirports-v0", "--algo", "a2c", "--out", "run"]
    assert "did you mean 'n_steps'" in cgc(*command, "--set", "nsteps=4")[2]
    assert "on-policy" in cgc(*command, "--counterfactual")[2]
    assert cgc(*command, "--steps", 10_000)[0] == cgc(*command, "--steps", 20_000, "--resume")[0] == 0
    assert json.loads(cgc("eval", "run", "--json")[1])["success_rate"] >= 0.9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def run_script(name):
    return runpy.run_path(str(ROOT / "scripts" / f"{name}.py"))


@pytest.mark.parametrize("script", ["train_team", "train_recurrent_ppo"])
def test_the_training_scripts_run(script, monkeypatch):
    """That they also learn is in test_learning.py."""
    monkeypatch.setattr(gym.spec("cgc/LockedDoors-v0"), "max_episode_steps", 150)
    assert run_script(script)["model"].num_timesteps >= 500


def test_the_watching_script_shows_a_trained_agent_succeed(capsys, monkeypatch):
    guide = run_script("train_dqn")["guide"]
    assert DQN.load("dqn_locked_doors.zip").num_timesteps >= 500
    # Its training was cut short, so a table that learns in a second stands in for it.
    env = GuidedShaping(SubgoalObservation(gym.make("cgc/LockedDoors-v0"), guide), guide)
    agent = QLearning(env, learning_rate=0.2, initial_value=0.0, seed=0).learn(200_000)
    monkeypatch.setattr(DQN, "load", lambda *_, **__: agent)
    run_script("watch")
    assert "success: True" in capsys.readouterr().out


def test_docstring_examples():
    paths = [path.relative_to(ROOT) for path in ROOT.glob("cgc_*/**/*.py") if ">>> " in path.read_text()]
    results = [doctest.testmod(importlib.import_module(".".join(path.with_suffix("").parts))) for path in paths]
    assert results and not any(result.failed for result in results)


def test_the_reference_has_every_public_name_and_explains_each_argument():
    listed = re.findall(r"^\.\. auto\w+:: (.+)\.(\w+)$", (ROOT / "docs" / "reference.md").read_text(), re.MULTILINE)
    for package in ("cgc_envs", "cgc_envs.wrappers", "cgc_sb3"):
        assert set(importlib.import_module(package).__all__) - {"Action"} <= {name for _, name in listed}
    unexplained = []
    for module, name in listed:
        member = getattr(importlib.import_module(module), name)
        if dataclasses.is_dataclass(member):  # its fields have docstrings of their own
            continue
        own = vars(member).get("__init__") if inspect.isclass(member) else member
        arguments = set(inspect.signature(own).parameters) - {"self", "args", "kwargs"} if own else ()
        unexplained += [f"{name}({each})" for each in arguments if f":param {each}:" not in member.__doc__]
    assert unexplained == []
