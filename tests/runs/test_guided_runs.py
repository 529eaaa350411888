"""Runs that follow the guide, start from its log or fall back; and `make_agent`."""

import json

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN

import cgc_envs
from cgc_envs import InputError, Problem, explore, find_guidance, follow
from cgc_envs.wrappers import GuidedShaping, RewardMachineTask, SubgoalObservation
from cgc_sb3 import evaluate, load_agent, make_agent, make_vec_env, train
from cgc_sb3.agents.logged_experience import logged_experience
from cgc_sb3.runs.folder import RunFolder

DOORS, OFFICE = "cgc/LockedDoors-v0", "cgc/Office-v0"


@pytest.fixture(scope="module")
def office():
    """The environment, its log and its guide."""
    env = gym.make(OFFICE, task="coffee")
    data = explore(env, seed=0)
    return env, data, find_guidance(env, data)


def test_follow_makes_an_ordinary_run_with_no_training(cgc, tmp_path, no_waiting):
    run = tmp_path / "run"
    assert cgc("train", "LockedDoors-v0", "--algo", "follow", "--out", run)[0] == 0
    result = json.loads(cgc("eval", run, "--episodes", 300, "--json")[1])
    assert result["success_rate"] == 1 and result["mean_steps"] < 67 and result["train_steps"] == 0
    alone = follow(gym.make(DOORS), cgc_envs.load_guide(run / "guide.npz"), 5, seed=0)
    assert alone.keys() == result.keys() and alone["observational_steps"] == result["observational_steps"]
    assert "success" in cgc("watch", run, "--video", tmp_path / "episode.gif")[1]
    assert cgc("train", "--resume", "--out", run)[0] == cgc("plot", run, "--out", tmp_path / "curve.png")[0] == 0
    assert "no --steps" in cgc("train", "--resume", "--out", run, "--steps", 5)[2]
    model, env = load_agent(run)
    assert model.predict(env.reset(seed=0)[0])[0] == cgc_envs.Action.DOWN


def test_follow_is_seeded_and_alike_for_single_and_vector_environments(office):
    _, _, guide = office
    slippery = {"task": "coffee", "slip": 0.1}
    first, again = (follow(gym.make(OFFICE, **slippery), guide, 200, seed=1) for _ in range(2))
    batched = follow(gym.make_vec(OFFICE, 64, **slippery), guide, 200, seed=1)
    assert first == again and batched["episodes"] == 200
    assert batched["success_rate"] == pytest.approx(first["success_rate"], abs=0.12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": "Cookie-v0"}, "data cannot guide it"),
        ({"guide": "task"}, "needs a guide from data"),
        ({"steps": 10}, "learns nothing"),
        ({"agents": 2}, "lone agent"),
        ({"hyperparameters": {"gamma": 0.5}}, "no hyperparameter 'gamma'"),
    ],
)
def test_follow_refuses(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(**{"env": "TaxiAirports-v0", "out": tmp_path, "algo": "follow"} | options)


def test_follow_needs_discrete_actions_and_a_guide_that_knows_them(examples, data_folder):
    env = gym.make("PointMass-v0")
    with pytest.raises(InputError, match="Discrete actions"):
        follow(env, cgc_envs.load_guide(data_folder / "format-2" / "guides" / "point-mass.npz"))
    with pytest.raises(InputError, match="knows no actions"):
        follow(gym.make(OFFICE), cgc_envs.load_guide(data_folder / "format-2" / "guides" / "office.npz"))
    with pytest.raises(InputError, match="guide from data"):
        follow(gym.make(OFFICE), find_guidance(gym.make(OFFICE)))


def test_a_default_guide_falls_back_and_one_that_was_asked_for_is_refused(floor, tmp_path):
    def make():
        return RewardMachineTask(floor("...?... @..#..g ...#... ...#... ...?...", shows=()), "F g")

    options = {"problem": Problem.from_dict({"task": "F g"}), "algo": "q", "steps": 100}
    with pytest.raises(InputError, match="the map changes"):
        train(make, tmp_path / "asked", guide="branching", **options)
    with pytest.warns(UserWarning, match="machine alone.*the map changes"):
        train(make, tmp_path / "run", **options)
    record = RunFolder(tmp_path / "run").record
    assert record.settings.guide == "task" and "the map changes" in record.refusal
    assert train(make, tmp_path / "run", resume=True, **options | {"steps": 200}).steps == 200
    assert evaluate(tmp_path / "run", 2)["observational_steps"] >= 3000


@pytest.mark.parametrize(("id", "arguments"), [(DOORS, {}), (OFFICE, {"slip": 0.1}), ("cgc/LetterWorld-v0", {})])
def test_a_log_is_replayed_as_the_environment_gave_it(id, arguments):
    guide = find_guidance(gym.make(id, **arguments), explore(gym.make(id, **arguments), seed=0))
    given = []

    class Recorder(gym.Wrapper):
        def step(self, action):
            given.append(self.env.step(action))
            return given[-1]

    env = GuidedShaping(SubgoalObservation(gym.make(id, **arguments, max_episode_steps=80), guide), guide)
    replayed = logged_experience(cgc_envs.collect(Recorder(env), 5, seed=1), env, in_other_states=False)
    assert [(step.next_obs.tolist(), step.terminated) for step in replayed] == [(s[0].tolist(), s[2]) for s in given]
    assert [step.reward for step in replayed] == pytest.approx([step[1] for step in given], abs=1e-6)


def test_a_run_starts_from_its_log_also_when_it_is_killed_at_once(tmp_path, monkeypatch):
    def killed(self, steps):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("cgc_sb3.runs.sb3_learner.Sb3Learner.advance", killed)
        train(OFFICE, tmp_path / "run", task="coffee", steps=16)
    train(None, tmp_path / "run", resume=True)
    buffer, logged = (
        load_agent(tmp_path / "run", last=True).model.replay_buffer,
        RunFolder(tmp_path / "run").observational_steps,
    )
    assert buffer.size() * buffer.n_envs == pytest.approx(2 * logged + 16, abs=8)


def test_make_agent_has_the_settings_of_a_run(office, tmp_path):
    env, _, guide = office
    train(OFFICE, tmp_path / "run", task="coffee", steps=8)
    trained = load_agent(tmp_path / "run").model
    batched = make_agent("dqn", make_vec_env(OFFICE, 8, guide, "progress", task="coffee"))
    single = make_agent("dqn", GuidedShaping(env, guide))
    for model in (batched, single):
        assert type(model) is DQN and str(model.q_net) == str(trained.q_net)
        for name in ("gamma", "batch_size", "target_update_interval", "exploration_initial_eps"):
            assert getattr(model, name) == getattr(trained, name)
        steps_per_update = model.train_freq.frequency * model.n_envs / model.gradient_steps
        assert steps_per_update == trained.train_freq.frequency * trained.n_envs / trained.gradient_steps
    assert single.env.get_attr("shaping")[0].gamma == batched.env.get_attr("shaping")[0].gamma == trained.gamma
    assert make_agent("dqn", env).gamma != single.gamma
    assert make_agent("dqn", GuidedShaping(env, guide, gamma=0.93)).gamma == 0.93


def test_make_agent_learns_from_the_log_and_its_file_holds_no_environment(office, tmp_path):
    env, data, guide = office
    make_agent("ddqn", GuidedShaping(env, guide), data, seed=0).learn(4000).save(tmp_path / "model")
    assert (tmp_path / "model.zip").stat().st_size < 600_000
    model, (obs, _) = DQN.load(tmp_path / "model"), env.reset()
    for _ in range(15):
        obs, reward, *_ = env.step(model.predict(obs, deterministic=True)[0])
    assert reward == 1


@pytest.mark.parametrize("algo", ["ppo", "recurrent-ppo", "dqrm", "sac", "td3"])
def test_make_agent_takes_other_algorithms_and_any_argument(algo, office, examples, tmp_path):
    env = gym.make("PointMass-v0") if algo in ("sac", "td3") else GuidedShaping(office[0], office[2])
    model = make_agent(algo, env, seed=3, net_arch=[8], learning_rate=lambda _: 0.005, policy_kwargs={})
    before = model.policy.parameters_to_vector()
    model.learning_starts = 0
    model.learn(40).save(tmp_path / "model")
    assert model.seed == 3 and model.lr_schedule(0.5) == 0.005
    assert not np.array_equal(before, model.policy.parameters_to_vector())


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("q", {}, "no plain SB3 model"),
        ("lrm-dqrm", {}, "no plain SB3 model"),
        ("sac", {}, "needs Box actions"),
        ("dqn", {"gama": 0.5}, "did you mean 'gamma'"),
        ("dqn", {"n_envs": 4}, "pass a VecEnv"),
        ("ppo", {"data": True}, "only an off-policy learner"),
    ],
)
def test_make_agent_refuses(algo, settings, message, office):
    env, data, guide = office
    with pytest.raises(InputError, match=message):
        make_agent(algo, GuidedShaping(env, guide), **settings | ({"data": data} if "data" in settings else {}))


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("labels", "none of this environment's labels"),
        ("observations", "observations outside"),
        ("guide", "data must be a log"),
        ("seed", "seed"),
    ],
)
def test_make_agent_refuses_what_does_not_belong_to_its_environment(mistake, said):
    env = gym.make("cgc/Office-v0")
    data = cgc_envs.explore(env, seed=0)
    guide = cgc_envs.find_guidance(env, data)
    shaped = GuidedShaping(SubgoalObservation(env, guide), guide)
    if mistake == "labels":
        data = cgc_envs.collect(gym.make("cgc/TaxiAirports-v0"), 5, seed=0)
    if mistake == "observations":
        data.observations[""][0, 0] = 99
    with pytest.raises(cgc_envs.InputError, match=said):
        make_agent("dqn", shaped, guide if mistake == "guide" else data, seed="a" if mistake == "seed" else 0)
