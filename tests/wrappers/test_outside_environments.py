import cloudpickle
import gymnasium as gym
import minigrid.wrappers
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector.utils import iterate
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from cgc_envs import InputError, MachineBuilder, RewardMachine
from cgc_envs.wrappers import Labels, RewardMachineObservation, RewardMachineTask

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the checkers advise on the inner environments
TOGGLE = RewardMachine.from_text(
    "initial a\naccepting z\na -> b : hit; reward 0.5\nb -> c : not hit\nc -> z : hit; reward 1"
)
COUNTING = MachineBuilder("a", counters=["n"]).edge("a", "a", "hit", lambda o, a, n, i: 2.0, add={"n": 1}).build()


def grid():
    return gym.make("MiniGrid-DoorKey-5x5-v0")


ENVIRONMENTS = {
    "discrete": lambda: gym.make("FrozenLake-v1"),
    "taxi": lambda: gym.make("Taxi-v4"),
    "box": lambda: gym.make("CartPole-v1"),
    "continuous": lambda: gym.make("Pendulum-v1", max_episode_steps=30),
    "image": lambda: minigrid.wrappers.ImgObsWrapper(minigrid.wrappers.RGBImgPartialObsWrapper(grid())),
    "dict": lambda: gym.wrappers.FilterObservation(grid(), ["direction"]),
    "multidiscrete": lambda: gym.make("cgc/TaxiAirports-v0"),
    "tuple": lambda: gym.make("Blackjack-v1"),
    "mission": grid,
}


def hit(obs, action, next_obs, info):
    assert (obs is None) == (action is None)
    return {"hit"} if action is not None and np.sum(action) > 0 else set()


def labelled(name):
    return Labels(ENVIRONMENTS[name](), hit, ["other", "hit"])


@pytest.mark.parametrize("name", ENVIRONMENTS)
@pytest.mark.parametrize(("wrapper", "machine"), [(RewardMachineObservation, TOGGLE), (RewardMachineTask, COUNTING)])
def test_checkers_and_sb3_accept_the_wrapped_environment(name, wrapper, machine):
    env = wrapper(labelled(name), machine)
    check_env(env, skip_render_check=True, skip_close_check=True)
    if name not in ("tuple", "mission"):  # SB3 refuses those unwrapped too
        sb3_check_env(env)
        policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
        assert PPO(policy, env, n_steps=8, batch_size=8, n_epochs=1).learn(8).num_timesteps == 8


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_the_inner_environment_is_kept(name):
    bare, env = ENVIRONMENTS[name](), RewardMachineObservation(labelled(name), TOGGLE)
    (obs, info), expected = env.reset(seed=4), bare.reset(seed=4)
    bare.action_space.seed(0)
    for _ in range(60):
        assert data_equivalence(np.array(env.to_ground_obs(obs)).tolist(), np.array(expected[0]).tolist())
        assert expected[-1].keys() <= info.keys()
        action = bare.action_space.sample()
        (obs, *outcome, info), expected = env.step(action), bare.step(action)
        assert outcome == list(expected[1:4])
        if any(outcome[1:]):
            (obs, info), expected = env.reset(), bare.reset()


def test_the_task_pays_and_ends_and_the_world_may_end_first():
    env = RewardMachineTask(labelled("box"), TOGGLE)
    env.reset(seed=0)
    steps = [env.step(action) for action in (1, 0, 1)]
    assert [step[1:3] for step in steps] == [(0.5, False), (0, False), (1, True)]
    assert steps[-1][4]["is_success"] and not steps[-1][4]["world_ended"] and steps[0][0][4:].tolist() == [0, 1, 0, 0]
    env.reset(seed=0)
    while not (step := env.step(0))[2]:
        pass
    assert step[4]["world_ended"] and not step[4]["is_success"]
    assert env.generate_counterfactual_experience(step[0][:4], 0, step[0][:4])[4].all()


@pytest.mark.parametrize("remake", [lambda env: cloudpickle.loads(cloudpickle.dumps(env)), lambda env: env.spec.make()])
def test_wrappers_survive_pickling_and_their_spec(remake):
    env = RewardMachineTask(labelled("discrete"), COUNTING)
    env.reset(seed=1)
    env.step(1)
    copy = remake(env)
    assert data_equivalence(*((each.reset(seed=1), each.step(2)) for each in (env, copy)))


@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode))
@pytest.mark.parametrize("name", ["discrete", "box", "dict"])
@pytest.mark.parametrize(
    ("wrapper", "machine"),
    [(RewardMachineObservation, TOGGLE), (RewardMachineTask, TOGGLE), (RewardMachineTask, COUNTING)],
)
def test_wrapping_a_vector_is_a_vector_of_wrapped_environments(mode, name, wrapper, machine):
    def make():
        return gym.wrappers.TimeLimit(ENVIRONMENTS[name](), 7)

    def wrap(env):
        return wrapper(Labels(env, hit, ["other", "hit"]), machine)

    ours = wrap(gym.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode))
    theirs = gym.vector.SyncVectorEnv([lambda: wrap(make())] * 3, autoreset_mode=mode)
    assert ours.single_observation_space == theirs.single_observation_space
    np.testing.assert_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for step, actions in enumerate(np.random.default_rng(0).integers(2, size=(60, 3))):
        (*got, info), (*wanted, wanted_info) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(got, wanted)
        assert all(obs in ours.single_observation_space for obs in iterate(ours.observation_space, got[0]))
        np.testing.assert_equal(
            [info[key] for key in ("labels", "machine_state")],
            [wanted_info[key] for key in ("labels", "machine_state")],
        )
        np.testing.assert_equal(list(info.get("final_obs", [])), list(wanted_info.get("final_obs", [])))
        if (ended := got[2] | got[3]).any() and mode is not mode.SAME_STEP:
            # Next-step mode resets by itself, but a machine's ending costs the inner environment one spare step,
            # whose random draws would put the two out of line.
            if mode is mode.DISABLED or name == "discrete":
                np.testing.assert_equal(
                    *(env.reset(seed=step, options={"reset_mask": ended})[0] for env in (ours, theirs))
                )
        elif ended.any():
            np.testing.assert_equal(info["final_info"]["labels"][ended], wanted_info["final_info"]["labels"][ended])


def test_a_vector_that_cannot_reset_one_row_is_refused():
    with pytest.raises(InputError, match="vectorization_mode='sync'"):
        RewardMachineTask(Labels(gym.make_vec("CartPole-v1", 2), hit, ["hit"]), TOGGLE)


def test_mistakes_show_at_construction(write):
    machine = RewardMachine.load(write("task.rm", "initial a\n\na -> a : hitt"))
    with pytest.raises(InputError, match=r"task\.rm, line 3: unknown proposition 'hitt'; did you mean 'hit'"):
        RewardMachineTask(labelled("box"), machine)
    with pytest.raises(InputError, match="wrap it in Labels"):
        RewardMachineTask(gym.make("CartPole-v1"), TOGGLE)


def test_an_environment_that_reuses_its_array_is_labelled_rightly():
    class Counter(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(1)

        def reset(self, seed=None, options=None):
            self.obs = np.zeros(1, np.float32)
            return self.obs, {}

        def step(self, action):
            self.obs += 1
            return self.obs, 0, False, False, {}

    env = Labels(
        Counter(), lambda obs, action, next_obs, info: ["rose"] if obs is not None and next_obs > obs else [], ["rose"]
    )
    env.reset()
    assert env.step(0)[4]["labels"] == 1
