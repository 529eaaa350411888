import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import cgc_envs

pytestmark = pytest.mark.usefixtures("examples")
LEFT, RIGHT, FORWARD, PICK_UP = range(4)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize(
    ("id", "arguments"),
    [
        ("MinigridFetch-v0", {}),
        ("MinigridFetch-v0", {"layout": "corridor", "miss": 0.3}),
        ("MinigridFetch-v0", {"layout": "house", "view_only": True}),
        ("PointMass-v0", {}),
    ],
)
def test_they_follow_gymnasiums_rules(id, arguments):
    check_env(gym.make(id, **arguments), skip_render_check=True, skip_close_check=True)


def test_the_ball_can_be_lifted_only_with_the_key():
    env = gym.make("MinigridFetch-v0")
    env.reset(seed=0)
    world, names = env.unwrapped, env.get_wrapper_attr("propositions").names
    spots = {thing.type: thing.cur_pos for thing in world.grid.grid if thing and thing.can_pickup()}

    def pick_up(thing):
        x, y = spots[thing]
        world.agent_pos, world.agent_dir = ((x, y + 1), 3) if y == 1 else ((x, y - 1), 1)
        obs, reward, terminated, _, info = env.step(PICK_UP)
        return obs[3], reward, terminated, {name for name in names(info["labels"]) if name.endswith(thing)}

    assert pick_up("ball") == (0, 0, False, {"sees_ball"})
    assert pick_up("key") == (1, 0, False, {"got_key"})
    assert pick_up("key") == (1, 0, False, set())
    assert pick_up("ball") == (0, 1, True, {"got_ball"})


def test_sightings_come_from_the_view_and_can_be_missed():
    seen, missing = (
        cgc_envs.collect(gym.make("MinigridFetch-v0", view_only=True, miss=miss), 8, seed=0) for miss in (0, 0.3)
    )
    ball_in_view = seen.observations[""][:, 3:196:4].any(axis=1)
    assert np.array_equal(seen.has_any(["sees_ball"]), ball_in_view & ~seen.has_any(["got_ball"]))
    sightings = [data.has_any(["sees_ball", "sees_key"]).sum() for data in (seen, missing)]
    assert 0.6 < sightings[1] / sightings[0] < 0.8


@pytest.mark.parametrize(
    ("waypoints", "pay"), [([(0.7, -0.7), (0.7, 0.7), (-0.7, 0.7), (-0.7, -0.7), (0.7, -0.7)], 1), ([(0, 0)], 0)]
)
def test_the_point_mass_is_paid_for_the_zones_in_order_and_stopped_by_the_pit(waypoints, pay):
    env = gym.make("PointMass-v0")
    (obs, _), terminated = env.reset(seed=0), False
    for waypoint in waypoints:
        while not terminated and np.abs(waypoint - obs[:2]).max() > 0.01:
            obs, reward, terminated, _, _ = env.step(np.clip(10 * (waypoint - obs[:2]), -1, 1).astype(np.float32))
    assert terminated and reward == pay and np.abs(waypoints[-1] - obs[:2]).max() < 0.2
