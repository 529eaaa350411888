"""A `TeamWorld` as a PettingZoo parallel environment."""

from typing import Any

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array
from cgc_envs.envs.base import Drawn
from cgc_envs.envs.team import ByAgent, TeamEnv
from cgc_envs.envs.team_vector import RoleTeams
from cgc_envs.guidance.follower import Caption
from cgc_envs.render.display import GridDisplay
from cgc_envs.tabular.role_tables import N_ACTIONS, compile_roles
from cgc_envs.tabular.team_world import TeamWorld
from cgc_envs.wrappers.info import IS_SUCCESS, LABELS, Info


class RoleParallelEnv(Drawn, TeamEnv):
    """One team of a `RoleTeams`. `machine` is the team's task, and `projections` has each agent's share of it.

    An agent's `info["labels"]` are the step's events that it knows of. `state()` joins all agents' observations.

    :param world: The rules.
    :param name: The environment's ID.
    :param max_episode_steps: The limit on joint steps.
    :param render_mode: `human`, `rgb_array`, `ansi` or None.
    """

    machine_pays = True

    def __init__(self, world: TeamWorld, name: str, max_episode_steps: int, render_mode: str | None = None) -> None:
        self._team = team = RoleTeams(compile_roles(world), world.grid.shape, 1, max_episode_steps)
        self.world, self.max_cycles, self.propositions = world, max_episode_steps, team.propositions
        self.machine, self.projections = team.machine, team.projections
        sizes = team.single_observation_space.nvec[:-1].tolist()  # type: ignore[attr-defined]
        TeamEnv.__init__(self, name, team.team_size, sizes, N_ACTIONS)
        Drawn.__init__(self, render_mode, 1, lambda mode: GridDisplay(world, self.propositions, mode))
        self.state_space = spaces.MultiDiscrete(sizes * team.team_size)
        self._latest = np.zeros((team.team_size, len(sizes)), np.int64)

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        obs, info = self._team.reset(seed=seed)
        self.agents = list(self.possible_agents)
        return self._observe(obs, info, fresh=True), {agent: {LABELS: 0} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        obs, rewards, terminated, truncated, info = self._team.step(self._chosen(actions))
        agents, success = self.agents, info[IS_SUCCESS].item(0)
        infos = {agent: {LABELS: mask, IS_SUCCESS: success} for agent, mask in zip(agents, info[LABELS].tolist())}
        paid, ended, timed_out = (dict.fromkeys(agents, column.item(0)) for column in (rewards, terminated, truncated))
        if terminated[0] or truncated[0]:
            self.agents = []
        return self._observe(obs, info, fresh=False), paid, ended, timed_out, infos

    def state(self) -> Array:
        return self._latest.flatten()

    def _observe(self, obs: Array, info: Info, fresh: bool) -> ByAgent:
        self._latest = obs[:, :-1]
        if self.displays:
            display: Any = self.displays[0]
            happened = frozenset(self.propositions.names(self._team.happened[0]))
            display.update(list(map(tuple, obs[:, :2].tolist())), happened, info[LABELS].tolist(), fresh)
            display.board.post_caption(
                Caption("Waiting for", tuple(map(self._awaited, self.possible_agents, obs[:, 2])))
            )
        return dict(zip(self.possible_agents, self._latest.copy()))

    def _awaited(self, agent: str, state: int) -> str:
        """The events that take an agent's own machine nearer to its end."""
        share = self.projections[agent]
        name, left = share.machine.states[state], share.steps_left
        return " or ".join(event for event, to in share.moves[name].items() if left[to] < left[name]) or "done"
