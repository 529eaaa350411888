import json

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import InputError, RewardMachine
from cgc_envs.machines.given_task import as_machine
from cgc_envs.machines.several import each_task
from cgc_envs.solving import solve_each
from cgc_envs.wrappers import Labels, RewardMachineTask
from cgc_sb3 import DQRM, CounterfactualReplayBuffer, DoubleDQN, QLearning, make_vec_env, relabeller_of
from cgc_sb3.agents.tabular_compiled import CompiledLoop

OFFICE, NAMES = "cgc/Office-v0", ["coffee", "mail", "coffee-and-mail", "patrol"]
ODD_TASKS = {
    "counts": cgc_envs.task_machine("LetterWorld-v0"),
    "at_once": RewardMachine.from_ltl("F(A & X F C)"),
    "ends": RewardMachine.from_text(
        "initial s\naccepting z\nfailing f\ndefault 0.5\ns -> f : A; reward -2\ns -> s : B; reward 3"
    ),
    "always": RewardMachine.from_text("initial s\naccepting z\ns -> t : true; reward 1\nt -> z : C"),
}


def lettered():
    """Its labels are random, at reset too."""
    world = gym.make("FrozenLake-v1", desc=["SF", "FF"], max_episode_steps=15)
    return Labels(world, lambda *step: [name for name in "ABC" if world.np_random.random() < 0.3], ["A", "B", "C"])


@pytest.mark.parametrize("name", ODD_TASKS)
def test_in_its_turn_each_task_pays_and_ends_as_it_does_alone(name):
    joined, alone = RewardMachineTask(lettered(), ODD_TASKS), RewardMachineTask(lettered(), ODD_TASKS[name])
    assert RewardMachine.from_text(joined.machine.to_text()) == joined.machine
    for seed in range(40):
        assert joined.reset(seed=seed, options={"task": name})[1]["task"] == list(ODD_TASKS).index(name)
        alone.reset(seed=seed)
        over = False
        while not over:
            outcome = joined.step(1)[1:4]
            assert outcome == alone.step(1)[1:4]
            over = any(outcome[1:])


def test_tasks_take_turns_and_the_learner_is_shown_which():
    env = gym.make(OFFICE, task=NAMES)
    resets = [env.reset(seed=2), env.reset(), env.reset(), env.reset()]
    assert [info["task"] for _, info in resets] == [2, 3, 0, 1] and len({obs[-1] for obs, _ in resets}) == 4
    assert env.get_wrapper_attr("task_names") == NAMES
    assert gym.make_vec(OFFICE, 6, task=NAMES).reset(seed=0)[1]["task"].tolist() == [0, 1, 2, 3, 0, 1]
    assert gym.make(env.spec).observation_space == env.observation_space


@pytest.mark.parametrize("counterfactual", [False, True])
def test_the_compiled_loop_is_the_plain_one(counterfactual):
    envs = gym.make(OFFICE, task=NAMES, slip=0.1), gym.Wrapper(gym.make(OFFICE, task=NAMES, slip=0.1))
    fast, plain = (QLearning(env, counterfactual=counterfactual, seed=1).learn(2000).learn(2000) for env in envs)
    assert isinstance(fast._loop, CompiledLoop) and not isinstance(plain._loop, CompiledLoop)
    np.testing.assert_equal((fast.table_arrays(), fast.episodes), (plain.table_arrays(), plain.episodes))


def test_a_task_is_learned_from_the_episodes_of_the_others():
    class FirstOnly(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed, options={"task": "patrol"})

    env = gym.make(OFFICE, task=["patrol", "mail"])
    agent = QLearning(FirstOnly(env), epsilon=0.5, counterfactual=True, seed=0).learn(150_000)
    obs, _ = env.reset(options={"task": "mail"})
    for _ in range(29):
        obs, reward, *_ = env.step(agent.predict(obs)[0])
    assert reward == 1


def test_deep_replay_covers_every_tasks_states():
    env = gym.make(OFFICE, task=NAMES)
    machine = env.get_wrapper_attr("machine")
    open_states = {number for number, name in enumerate(machine.states) if name not in machine.terminal}
    kwargs = {
        "replay_buffer_class": CounterfactualReplayBuffer,
        "replay_buffer_kwargs": {"relabeller": relabeller_of(env)},
    }
    assert (
        set(DoubleDQN("MlpPolicy", env, seed=0, **kwargs).learn(4)._sample_batch(500).observations[:, -1].tolist())
        == open_states
    )
    assert set(DQRM("MlpPolicy", env, seed=0).learn(4)._sample_batch(1).heads.before.tolist()) == open_states


def test_no_name_hides_another(write):
    file = write("task2.rm", "initial s\naccepting z\ns -> z : b; reward 1")
    assert gym.make(OFFICE, task=[file, "F coffee"]).get_wrapper_attr("task_names") == ["task2", "task2_"]


def test_each_task_can_be_taken_out_again():
    assert [each.best_steps for each in solve_each(OFFICE, task=NAMES)] == [15, 29, 29, 30]
    assert [len(task.counters) for task in each_task(as_machine(ODD_TASKS))] == [1, 0, 0, 0]


@pytest.mark.parametrize("tasks", [["coffee", "mail"], ["coffee", "go home.rm", "F a"]])
def test_a_run_reports_each_task(tasks, cgc, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = write("go home.rm", "initial s\naccepting z\ns -> z : b; reward 1")
    command = ["train", "Office-v0", "--algo", "q", "--out", "run", *(f"--task={task}" for task in tasks)]
    assert cgc(*command, "--steps", 20_000)[0] == cgc(*command, "--steps", 40_000, "--resume")[0] == 0
    file.unlink()
    scores = json.loads(cgc("eval", "run", "--json", "--episodes", 12)[1])["tasks"]
    expected = {"coffee": 15, "mail": 29} if len(tasks) == 2 else {"coffee": 15, "go_home": 7, "task3": 1}
    assert {name: score["mean_steps"] for name, score in scores.items()} == expected
    assert "coffee " in cgc("eval", "run", "--episodes", 3)[1]
    watched = cgc("watch", "run", "--episodes", 2, "--video", "both.gif")[1]
    assert "Episode 1, coffee: 15 steps" in watched and f"Episode 2, {list(expected)[1]}: " in watched
    swapped = [f"--task={task}" for task in ("mail", "coffee")]
    message = cgc("train", "--resume", "--out", "run", *swapped)[2]
    assert "cannot be resumed with ['mail', 'coffee']" in message


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gym.make(OFFICE, task=[]), "empty"),
        (lambda: as_machine(["F a", RewardMachine.from_text("initial s\ns -> s : a")]), "no accepting state"),
        (lambda: make_vec_env(OFFICE, 2, n_agents=2, task=NAMES), "lone agent"),
        (lambda: gym.make(OFFICE, task=["mail", "mail"]), "given twice"),
        (lambda: gym.make(OFFICE, task=["mail", "cofee"]), "did you mean 'coffee'"),
        (lambda: gym.make(OFFICE, task=["mail", ["coffee", "patrol"]]), "one by one"),
        (lambda: gym.make(OFFICE, task=NAMES).reset(options={"task": "tea"}), "unknown task"),
        (lambda: cgc_envs.solve(OFFICE, task=NAMES), "solve each"),
        (lambda: cgc_envs.parallel_env(OFFICE, task=NAMES), "lone agent"),
    ],
)
def test_mistakes(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
