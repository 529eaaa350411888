import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

import cgc_envs
from cgc_envs import InputError, RewardMachine, wrappers
from cgc_envs.wrappers import Labels, NoisyLabels, RewardMachineTask, parallel, vector

NAMES = ["sees_a", "sees_b", "got_a"]


def lake(function, names=NAMES, **arguments):
    return Labels(gym.make("FrozenLake-v1"), function, names, **arguments)


def sensed(env, seed=0, steps=3000):
    """By step, whether each of `NAMES` was reported."""
    masks = [env.reset(seed=seed)[1]["labels"]] + [env.step(0)[4]["labels"] for _ in range(steps)]
    return (np.array(masks)[:, None] >> np.arange(3)) & 1


@pytest.mark.parametrize("result", [{"sees_b": np.True_, "got_a": 0}, ("sees_b",), "sees_b", {"sees_b": np.array([1])}])
def test_the_forms_that_a_label_function_may_return(result):
    assert lake(lambda *step: result).reset()[1]["labels"] == 2


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ({"sees_a": 0.01}, "must be True or False"),
        ({"sees_a": "False"}, "must be True or False"),
        ({"sees_a": np.zeros(2)}, "must be True or False"),
        ({"sees_x": False}, "unknown proposition 'sees_x'"),
        (True, "returns names"),
        ([["sees_a"]], "returns names"),
    ],
)
def test_anything_else_is_refused(result, cause):
    with pytest.raises(InputError, match=cause):
        lake(lambda *step: result).reset()


def test_a_position_goes_into_info():
    env = lake(lambda *step: [], position=lambda cell, info: divmod(cell, 4))
    assert env.reset(seed=0)[1]["position"] == (0, 0)
    cell, *_, info = env.step(1)
    assert info["position"] == divmod(cell, 4) and env.spec.make().reset()[1]["position"] == (0, 0)


def test_more_than_63_propositions_inside_a_vector_environment():
    names = [f"p{number}" for number in range(70)]
    machine = RewardMachine.from_text(f"initial a\na -> a : p69; reward 1\na -> a : {' and '.join(names)}")

    def make():
        return RewardMachineTask(NoisyLabels(lake(lambda o, a, *_: ["p69"] if a else [], names), {"p0": 1}), machine)

    env = SyncVectorEnv([make] * 2)
    env.reset(seed=0)
    _, rewards, _, _, info = env.step([0, 3])
    assert info["labels"].tolist() == [0, 2**69] and info["machine_labels"][1] > 0 and rewards.tolist() == [0, 1]


def test_nested_infos_reach_a_label_function():
    seen, poles = [], gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("CartPole-v1", 2, max_episode_steps=3))
    env = Labels(poles, lambda o, a, n, info: seen.append(info.get("episode", {}).get("l")), ["x"])
    env.reset(seed=0)
    for _ in range(3):
        env.step(np.zeros(2, int))
    assert seen == [None] * 6 + [3, 3]


@pytest.mark.parametrize(
    ("arguments", "shares"),
    [
        ((0.3,), [0.7, 0, 1]),
        ((0.3, 0.1), [0.7, 0.1, 1]),
        ((0.3, 0.1, "*"), [0.7, 0.1, 0.7]),
        (({"*": 0.5, "sees_a": 0}, {"sees_?": 0.2}), [1, 0.2, 0.5]),
    ],
)
def test_noise_has_the_rates_that_were_asked_for(arguments, shares):
    env = NoisyLabels(lake(lambda *step: ["sees_a", "got_a"]), *arguments)
    np.testing.assert_allclose(sensed(env).mean(axis=0), shares, atol=0.03)


def test_noise_follows_the_seed_on_a_stream_of_its_own():
    env, quiet = NoisyLabels(lake(lambda *step: NAMES), 0.5), gym.make("FrozenLake-v1")
    first = sensed(env, 0, 50)
    assert np.array_equal(first, sensed(env, 0, 50)) and not np.array_equal(first, sensed(env, 1, 50))
    assert not np.array_equal(first[:, 0], first[:, 1])
    paths = [[each.reset(seed=2)[0], *(each.step(3)[0] for _ in range(20))] for each in (env, quiet)]
    assert paths[0] == paths[1]
    assert sensed(NoisyLabels(env, 0.5))[:, 0].mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((1.5,), "from 0 to 1"), (({"see_a": 0.1},), "did you mean 'sees_a'"), ((0.1, 0, "has_*"), "applies to no label")],
)
def test_bad_noise_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        NoisyLabels(lake(lambda *step: []), *arguments)


@pytest.mark.parametrize(
    ("form", "make"),
    [(vector, lambda: gym.make_vec("cgc/Office-v0", 2)), (parallel, lambda: cgc_envs.parallel_env("cgc/Office-v0"))],
)
def test_each_form_is_a_class_to_subclass(form, make):
    class Single(Labels):
        pass

    class Constant(form.Labels):
        def __init__(self, env):
            super().__init__(env, lambda *step: ["b"], ["a", "b"])

    assert set(form.__all__) >= set(wrappers.__all__)
    assert type(Labels(make(), lambda *step: [], ["a"])) is form.Labels
    info = Constant(make()).reset()[1]
    assert np.all(info.get("agent_0", info)["labels"] == 2)
    with pytest.raises(InputError, match=f"subclass {form.__name__}.Labels instead"):
        Single(make(), lambda *step: [], ["a"])
