import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import QRDQN
from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import cgc_envs
from cgc_envs.wrappers import GuidedShaping, Labels, RewardMachineTask
from cgc_sb3 import CounterfactualReplayBuffer, DoubleDQN, make_vec_env, relabeller_of
from cgc_sb3.agents.buffer_arrays import buffer_from_arrays, buffer_to_arrays

MACHINE = (
    cgc_envs.MachineBuilder("a", accepting=["z"], counters=["n"], default_reward=-0.5)
    .edge("a", "b", "odd", lambda obs, action, next_obs, info: info["time"], add={"n": 1})
    .edge("b", "z", "odd", 7, nonzero=["n"])
    .build()
)


class Clock(gym.Env):
    """Shows its own number and the time. Number 0 ends by itself at time 2."""

    def __init__(self, number, continuous, as_dict):
        self.number, self.as_dict = number, as_dict
        self.action_space = gym.spaces.Box(-2, 2, (1,)) if continuous else gym.spaces.Discrete(2)
        box = gym.spaces.Box(0, 9, (2,))
        self.observation_space = gym.spaces.Dict(clock=box) if as_dict else box

    def reset(self, seed=None, options=None):
        self.time = -1
        return self.step(None)[0], {"time": 0}

    def step(self, action):
        self.time += 1
        obs = np.array([self.number, self.time], np.float32)
        return (
            {"clock": obs} if self.as_dict else obs,
            0,
            (self.number, self.time) == (0, 2),
            False,
            {"time": self.time},
        )


def clock(number, continuous=False, as_dict=False):
    env = gym.wrappers.TimeLimit(Clock(number, continuous, as_dict), 2 if number == 1 else 9)
    return RewardMachineTask(
        Labels(env, lambda o, a, n, info: ["odd"] * (info["time"] % 2), ["unused", "odd"]), MACHINE
    )


def learner(algorithm, env, machine=MACHINE, policy="MlpPolicy", **more):
    buffer = {"replay_buffer_class": CounterfactualReplayBuffer, "replay_buffer_kwargs": {"machine": machine}}
    return algorithm(policy, env, buffer_size=600, batch_size=8, seed=0, **buffer | {"learning_starts": 30} | more)


@pytest.mark.parametrize("algorithm", [DQN, QRDQN, SAC, TD3])
@pytest.mark.parametrize(("as_dict", "normalised"), [(False, False), (True, True)])
def test_every_sampled_row_is_a_true_step_of_the_machine(algorithm, as_dict, normalised):
    env = DummyVecEnv([lambda n=n: clock(n, algorithm in (SAC, TD3), as_dict) for n in range(3)])
    env = VecNormalize(env, clip_obs=1e6, clip_reward=1e6) if normalised else env
    buffer = learner(algorithm, env, policy="MultiInputPolicy" if as_dict else "MlpPolicy").learn(60).replay_buffer
    assert buffer.size() * 3 == 60  # each real step is stored once
    batch, seen = buffer.sample(500, env if normalised else None), set()
    pair, rewards = [batch.observations, batch.next_observations], batch.rewards.numpy()
    if normalised:
        pair = [env.unnormalize_obs({key: part.numpy() for key, part in obs.items()}) for obs in pair]
        pair, rewards = [np.hstack([obs["clock"], obs["machine"]]) for obs in pair], env.unnormalize_reward(rewards)
    for before, after, reward, done in zip(
        *(np.round(np.array(obs.tolist())).astype(int) for obs in pair), rewards, batch.dones
    ):
        number, time = after[:2]
        state, next_state = ((MACHINE.states[obs[2:5].argmax()], (obs[5],)) for obs in (before, after))
        expected = MACHINE.step(state, ["odd"] * (time % 2), (None, None, None, {"time": time}))
        assert (next_state, reward[0], bool(done)) == (
            expected[0],
            pytest.approx(expected[1], abs=1e-4),
            expected[2] or (number, time) == (0, 2),
        )
        seen.add((number, time, *state))
    assert len(seen) == (2 + 2 + 3) * 2 * 2  # every step of every environment, in both states, with both counts


def test_our_batched_environment_feeds_it():
    machine = cgc_envs.task_machine("LetterWorld-v0")
    batch = learner(DQN, make_vec_env("LetterWorld-v0", 4), machine).learn(600).replay_buffer.sample(2000)
    assert (batch.observations[:, 0] != batch.observations[:, 3]).any()  # never so in a real step
    assert ((batch.rewards == 1) == (batch.dones == 1)).all()


@pytest.mark.parametrize("algorithm", [DQN, SAC, TD3])
def test_shaping_is_recomputed_for_each_replayed_state_and_survives_saving(algorithm, tmp_path):
    machine = cgc_envs.RewardMachine.from_text("initial a\naccepting z\na -> b : odd\nb -> z : odd; reward 1")
    env = RewardMachineTask(clock(2, algorithm is not DQN).env, machine)
    env = GuidedShaping(env, cgc_envs.find_guidance(machine), gamma=0.5)
    model = learner(algorithm, env, replay_buffer_kwargs={"relabeller": relabeller_of(env)}).learn(34)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    model = algorithm.load(tmp_path / "model", env)
    model.load_replay_buffer(tmp_path / "buffer")
    batch = model.learn(2).replay_buffer.sample(200)
    names = [machine.states[index] for index in batch.observations[:, 2:].argmax(1)]
    rows = zip(names, batch.next_observations[:, 1].tolist(), batch.rewards.ravel().tolist())
    # Φ is 0.9 in a and 1 in b. The real machine is never in b at time 1.
    odd, even = {"a": 0.5 - 0.9, "b": 1 - 1}, {"a": 0.45 - 0.9, "b": 0.5 - 1}
    assert {(name, time, round(reward, 5)) for name, time, reward in rows} == {
        (name, time, round((odd if time % 2 else even)[name], 5)) for name in "ab" for time in (1, 2, 3)
    }


@pytest.mark.parametrize("given", ["machine", "relabeller"])
def test_where_the_world_hides_something_impossible_steps_are_skipped(given):
    machine = cgc_envs.task_machine("TaxiAirports-v0")
    env = make_vec_env("TaxiAirports-v0", 4, task=machine)
    arguments = {given: machine if given == "machine" else relabeller_of(env)}
    buffer = learner(DQN, env, replay_buffer_kwargs=arguments, learning_starts=600).learn(592).replay_buffer
    restored = learner(DQN, env, replay_buffer_kwargs=arguments).replay_buffer
    buffer_from_arrays(restored, buffer_to_arrays(buffer))
    batch = restored.sample(4000)
    was_aboard, is_aboard, state = batch.observations[:, 2], batch.next_observations[:, 2], batch.observations[:, -1]
    assert set(state[is_aboard > was_aboard].tolist()) == {0}  # nobody picks the first traveller up twice
    assert (state != was_aboard).any()  # but plain moves are replayed


@pytest.mark.parametrize("as_dict", [False, True])
def test_a_buffer_with_a_lambda_reward_survives_pickle_and_plain_arrays(as_dict, tmp_path):
    def make():
        return learner(DQN, clock(2, as_dict=as_dict), policy="MultiInputPolicy" if as_dict else "MlpPolicy")

    def rewards(model):
        np.random.seed(0)
        return model.replay_buffer.sample(50).rewards.tolist()

    model, unpickled, restored = make().learn(20), make(), make()
    model.save_replay_buffer(tmp_path / "buffer")
    unpickled.load_replay_buffer(tmp_path / "buffer")
    buffer_from_arrays(restored.replay_buffer, buffer_to_arrays(model.replay_buffer))
    assert rewards(model) == rewards(unpickled) == rewards(restored) and [3.0] in rewards(model)


def test_it_mends_or_refuses_last_observations_that_vecnormalize_rounds():
    machine, short = cgc_envs.task_machine("LetterWorld-v0"), {"max_episode_steps": 5}
    buffer = learner(DQN, VecNormalize(make_vec_env("LetterWorld-v0", 2, **short)), machine).learn(40).replay_buffer
    assert buffer.dones.any() and np.abs(buffer.observations - buffer.next_observations)[..., 1:3].sum(-1).max() == 1
    with pytest.raises(cgc_envs.InputError, match="VecNormalize garbles"):
        learner(DQN, VecNormalize(DummyVecEnv([lambda: gym.make("cgc/LetterWorld-v0", **short)])), machine).learn(9)


def test_wrong_combinations_are_refused():
    cases = {
        "n-step": lambda: learner(DoubleDQN, clock(2), n_steps=3),
        "n-step returns": lambda: learner(DQN, clock(2), replay_buffer_kwargs={"machine": MACHINE, "n_steps": 3}),
        "needs either": lambda: learner(DQN, clock(2), replay_buffer_kwargs={}),
        "optimize_memory_usage": lambda: learner(DQN, clock(2), optimize_memory_usage=True),
        "shaped rewards": lambda: learner(DQN, GuidedShaping(clock(2), cgc_envs.find_guidance(MACHINE), 0.9)),
        "a step paid": lambda: learner(DQN, gym.wrappers.TransformReward(clock(2), lambda reward: 2 * reward)),
        "outermost": lambda: learner(DQN, gym.wrappers.NormalizeObservation(clock(2))),
        "stack": lambda: learner(DQN, VecFrameStack(DummyVecEnv([lambda: clock(2)]), 2)),
        "infos of RewardMachineTask": lambda: learner(DQN, gym.make("CartPole-v1")),
    }
    for message, make in cases.items():
        with pytest.raises(cgc_envs.InputError, match=message):
            make().learn(10)
