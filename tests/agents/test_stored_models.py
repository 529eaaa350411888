"""The SB3 files and the buffers in checkpoints that the first release saved."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN

from cgc_envs import load_guide
from cgc_sb3 import DQRM, CounterfactualReplayBuffer, DoubleDQN, make_vec_env, relabeller_of
from cgc_sb3.agents.buffer_arrays import buffer_from_arrays, buffer_to_arrays

MODELS = {
    "double-dqn.zip": (DoubleDQN, "cgc/Office-v0", None),
    "dqrm.zip": (DQRM, "cgc/Office-v0", "dqrm-buffer.pkl"),
    "dqrm-legs.zip": (DQRM, "legs", "dqrm-legs-buffer.pkl"),
    "dqrm-potential.zip": (DQRM, "potential", None),
    "counterfactual-dqn.zip": (DQN, "cgc/LetterWorld-v0", "counterfactual-buffer.pkl"),
    "recurrent-ppo.zip": (RecurrentPPO, "cgc/Office-v0", None),
}


@pytest.fixture
def stored(data_folder):
    return data_folder / "format-1"


def taxi(guide_file, n_envs, shaping):
    return make_vec_env("TaxiAirports-v0", n_envs, load_guide(guide_file), shaping=shaping, gamma=0.9)


def test_every_file_is_listed(stored):
    listed = {*MODELS, *(buffer for *_, buffer in MODELS.values() if buffer), "taxi-guide.npz", "taxi-plan.rm"}
    assert {file.name for file in (stored / "models").iterdir()} == listed


@pytest.mark.filterwarnings("error:Could not deserialize")
@pytest.mark.parametrize("with_env", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens_acts_the_same_and_carries_on(name, with_env, stored, tmp_path):
    (algorithm, world, buffer), folder = MODELS[name], stored / "models"
    env = gym.make(world) if "/" in world else taxi(folder / "taxi-guide.npz", 2, world)
    model, expected = algorithm.load(folder / name, env if with_env else None), np.load(stored / "actions.npz")
    actions, _ = model.predict(expected[f"{name}/observations"], deterministic=True)
    assert actions.tolist() == expected[f"{name}/actions"].tolist()
    if buffer:
        model.load_replay_buffer(folder / buffer)
    if not with_env:
        model.set_env(env)
    if buffer:
        assert model.replay_buffer.size() * model.n_envs == 400
        assert_replays_its_own_steps(model.replay_buffer, shaped_alike=world != "legs")
        model.save_replay_buffer(tmp_path / "again")
        model.load_replay_buffer(tmp_path / "again")
    before, steps = model.policy.parameters_to_vector(), model.num_timesteps
    model.learn(16, reset_num_timesteps=False)
    assert model.num_timesteps > steps and (model.policy.parameters_to_vector() != before).any()
    model.save(tmp_path / "again")
    assert algorithm.load(tmp_path / "again").num_timesteps == model.num_timesteps


def assert_replays_its_own_steps(buffer, shaped_alike=True):
    """From the state that it really began in, each step gives what was stored. `legs` now pays otherwise."""
    relabeller, size = buffer.relabeller, buffer.size() * buffer.n_envs
    names, steps = buffer.stored_steps(np.arange(size))
    shown, next_shown = (
        buffer.suffix.view(obs[: buffer.size()]).reshape(size, -1)
        for obs in (buffer.observations, buffer.next_observations)
    )
    states = relabeller.state_numbers(shown[:, 0] if relabeller.machine.counters else names, shown)
    replayed = relabeller.replay(states, steps)
    assert buffer.suffix.of_states(relabeller.table, replayed.next_states).tolist() == next_shown.tolist()
    assert set(relabeller.table.features[states]) <= set(relabeller.table.features[relabeller.possible_states].ravel())
    if shaped_alike:
        np.testing.assert_allclose(replayed.rewards, buffer.rewards.ravel()[:size], atol=1e-6)
    else:
        positions = relabeller.shaping.guide.positions
        assert (steps.previous_cell == positions.locate_batch(buffer.observations[: buffer.size()], {}, size)).all()


@pytest.mark.parametrize("run", ["ddqn", "dqrm", "dqrm-paper"])
def test_a_checkpoints_buffer_opens_whole_and_saves_again(run, stored):
    def new_buffer():
        if run == "ddqn":
            env = make_vec_env("LetterWorld-v0", 16)
            spaces = env.observation_space, env.action_space
            return CounterfactualReplayBuffer(1600, *spaces, n_envs=16, relabeller=relabeller_of(env))
        env = taxi(stored / "runs" / run / "guide.npz", 16, "paper" if run == "dqrm-paper" else "progress")
        return DQRM("MlpPolicy", env, gamma=0.9, buffer_size=1600).replay_buffer

    checkpoint = np.load(stored / "runs" / run / "checkpoint.npz")
    buffer_from_arrays(buffer := new_buffer(), {name.removeprefix("learner/"): checkpoint[name] for name in checkpoint})
    assert buffer.full and (buffer.actions == checkpoint["learner/buffer/actions"]).all()
    assert_replays_its_own_steps(buffer, shaped_alike=run != "dqrm")
    buffer_from_arrays(again := new_buffer(), buffer_to_arrays(buffer))
    np.testing.assert_equal(again.columns, buffer.columns)
    np.testing.assert_equal(again.relabeller.possible_states, buffer.relabeller.possible_states)
