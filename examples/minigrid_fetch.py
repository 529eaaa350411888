"""A Minigrid task with hidden things: find the key and pick it up, then the ball.

Importing this file registers `MinigridFetch-v0`. Its problem file is minigrid_fetch.toml.
"""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.constants import OBJECT_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Ball, Key, Wall
from minigrid.minigrid_env import MiniGridEnv

from cgc_envs.wrappers import Labels, NoisyLabels

MAX_STEPS = 300
VISIBLE_KINDS = np.array([OBJECT_TO_IDX[kind] for kind in ("empty", "wall", "key", "ball")])


class Layout(NamedTuple):
    """A small letter is a room's floor, and @ the start. The key lies on one K, and the ball on one B."""

    map: str
    key_chances: list[float]  # for each K, in reading order
    ball_chances: list[float]


LAYOUTS = {
    "four-rooms": Layout(
        """
        #############
        #KaaaB#BbbbK#
        #aaaaa#bbbbb#
        #aa@aaabbbbb#
        #aaaaa#bbbbb#
        #aaaaa#bbbbb#
        ###a#####b###
        #ccccc#ddddd#
        #ccccc#ddddd#
        #ccccccddddd#
        #ccccc#ddddd#
        #KcccB#BdddK#
        #############
        """,
        key_chances=[0.1, 0.6, 0.1, 0.2],
        ball_chances=[0.05, 0.1, 0.25, 0.6],
    ),
    "corridor": Layout(
        """
        #####################
        #Kaa#bbK#Kcc#ddK#eeK#
        #aaa#bbb#c@cdddd#eee#
        #aaaabbb#ccc#dddeeee#
        #aaa#bbbbccc#ddd#eee#
        #Baa#Bbb#ccB#Bdd#eeB#
        #####################
        """,
        key_chances=[0.1, 0.15, 0.05, 0.2, 0.5],
        ball_chances=[0.5, 0.2, 0.05, 0.15, 0.1],
    ),
    "house": Layout(
        """
        ################
        #KaB#KbbbbB#KcB#
        #aaa#bbbbbbcccc#
        #aaaabb@bbb#ccc#
        ##a#####b###ccc#
        #dddd#eeee###c##
        #dddd#eeee#ffff#
        #dddd#eeeefffff#
        #dddd#KeeB#ffff#
        #KddB######KffB#
        ################
        """,
        key_chances=[0.1, 0.05, 0.1, 0.15, 0.5, 0.1],
        ball_chances=[0.1, 0.05, 0.15, 0.1, 0.1, 0.5],
    ),
}


class Fetch(MiniGridEnv):
    """The actions are left, right, forward and pick up. The ball can be lifted only with the key, and pays 1."""

    def __init__(self, layout, render_mode=None):
        self.layout, rows = layout, layout.map.split()
        self.tiles = {(x, y): tile for y, row in enumerate(rows) for x, tile in enumerate(row)}
        mission = MissionSpace(lambda: "pick up the key, then the ball")
        super().__init__(mission, width=len(rows[0]), height=len(rows), max_steps=MAX_STEPS, render_mode=render_mode)
        self.action_space = gym.spaces.Discrete(4)

    def cells(self, wanted):
        return [cell for cell, tile in self.tiles.items() if tile == wanted]

    def room(self):
        x, y = self.agent_pos
        tiles = [self.tiles[x, y], self.tiles[x - 1, y], self.tiles[x + 1, y]]  # @, K and B lie beside their floor
        return "room_" + next(tile for tile in tiles if tile.islower())

    def _gen_grid(self, width, height):
        self.grid = Grid(width, height)
        for cell in self.cells("#"):
            self.grid.set(*cell, Wall())
        self.put_obj(Key("yellow"), *self.np_random.choice(self.cells("K"), p=self.layout.key_chances))
        self.put_obj(Ball("blue"), *self.np_random.choice(self.cells("B"), p=self.layout.ball_chances))
        self.agent_pos, self.agent_dir = self.cells("@")[0], 0

    def step(self, action):
        if action == Actions.pickup and isinstance(self.grid.get(*self.front_pos), Ball):
            if self.carrying is None:
                action = Actions.done  # Minigrid's name for doing nothing
            self.carrying = None  # an agent holds one thing at a time
        obs, _, _, truncated, info = super().step(action)
        success = isinstance(self.carrying, Ball)
        return obs, float(success), success, truncated, info | {"is_success": success}


def in_hand(obs):
    return obs["image"][3, 6, 0]  # Minigrid draws what the agent carries on the agent's own cell


def make(layout="four-rooms", miss=0.0, view_only=False, render_mode=None):
    """The labelled task.

    :param layout: "four-rooms", "corridor" or "house".
    :param miss: The chance that a sighting is left out of the labels.
    :param view_only: Observe the 7×7 view and the heading, in place of (x, y, heading, carrying the key).
    :param render_mode: As in Minigrid.
    """
    world = Fetch(LAYOUTS[layout], render_mode)

    def label(obs, action, next_obs, info):
        names = [world.room()]
        for thing in ("key", "ball"):
            kind = OBJECT_TO_IDX[thing]
            if in_hand(next_obs) != kind and kind in next_obs["image"][:, :, 0]:
                names.append(f"sees_{thing}")
            if in_hand(next_obs) == kind and in_hand(obs) != kind:
                names.append(f"got_{thing}")
        return names

    def position(obs, info):
        return (*world.agent_pos, world.agent_dir)

    def pose(obs):
        return np.array([*world.agent_pos, world.agent_dir, in_hand(obs) == OBJECT_TO_IDX["key"]])

    def view(obs):
        one_hots = [(obs["image"][:, :, :1] == VISIBLE_KINDS).ravel(), np.arange(4) == obs["direction"]]
        return np.concatenate(one_hots, dtype=np.float32)

    rooms = sorted({f"room_{tile}" for tile in world.tiles.values() if tile.islower()})
    env = Labels(world, label, [*rooms, "sees_key", "sees_ball", "got_key", "got_ball"], position=position)
    if miss:
        env = NoisyLabels(env, miss)
    if view_only:
        return gym.wrappers.TransformObservation(env, view, gym.spaces.Box(0, 1, (7 * 7 * len(VISIBLE_KINDS) + 4,)))
    return gym.wrappers.TransformObservation(env, pose, gym.spaces.MultiDiscrete([world.width, world.height, 4, 2]))


gym.register("MinigridFetch-v0", make, max_episode_steps=MAX_STEPS)
