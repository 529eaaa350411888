"""Every snippet and command in the docs runs, a page at a time, and so does every script."""

import doctest
import importlib
import re
import runpy
import shlex
from pathlib import Path

import gymnasium as gym
import pytest
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+)"|( skip))?\n((?s:.*?))^```', re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, no_waiting):
    """Also cuts long training short; `make test-learning` runs it in full."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cgc_envs.render.window.Window.next_action", lambda window: None)
    for base in (OffPolicyAlgorithm, OnPolicyAlgorithm):

        def learn(self, total_timesteps, *args, full=base.learn, **kwargs):
            return full(self, total_timesteps if total_timesteps < 50_000 else 500, *args, **kwargs)

        monkeypatch.setattr(base, "learn", learn)
    ids = set(gym.registry)
    yield
    for id in gym.registry.keys() - ids:
        del gym.registry[id]


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_snippets(page, cgc):
    namespace = {}
    for language, title, skip, code in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(code)
        elif language == "python" and not skip:
            exec(compile(code, page.name, "exec"), namespace)
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith("cgc "):
                status, _, err = cgc(*shlex.split(line.replace("50000", "1000"), comments=True)[1:])
                assert status == 0, err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("scripts", "said"),
    [
        (["train_dqn", "watch"], "steps, success"),
        (["train_team"], "joint steps an episode"),
        (["train_recurrent_ppo"], "steps an episode"),
    ],
)
def test_scripts(scripts, said, capsys, monkeypatch):
    monkeypatch.setattr(gym.spec("cgc/LockedDoors-v0"), "max_episode_steps", 150)
    for script in scripts:
        runpy.run_path(str(ROOT / "scripts" / f"{script}.py"))
    assert said in capsys.readouterr().out


def test_docstring_examples():
    paths = [path.relative_to(ROOT) for path in ROOT.glob("cgc_*/**/*.py") if ">>> " in path.read_text()]
    results = [doctest.testmod(importlib.import_module(".".join(path.with_suffix("").parts))) for path in paths]
    assert results and not any(result.failed for result in results)
