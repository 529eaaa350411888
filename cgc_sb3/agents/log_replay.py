"""Starting an SB3 off-policy model from a log."""

from typing import Any

import numpy as np
from gymnasium import spaces

from cgc_envs.data.episodes import Episodes
from cgc_envs.wrappers.vector.batches import stack
from cgc_sb3.agents.logged_experience import UnusableLogError, logged_experience
from cgc_sb3.agents.replay import RelabellingBuffer


def fill_buffer(model: Any, data: Episodes, seed: int | None = None) -> None:
    """Put a log into an SB3 model's replay buffer, and let the model learn from its first step on."""
    if not hasattr(model, "replay_buffer") or getattr(model, "n_steps", 1) > 1:
        raise UnusableLogError("only an off-policy learner with one-step returns can start from a log: leave it out")
    buffer, space = model.replay_buffer, model.observation_space
    experience = logged_experience(data, model.env, not isinstance(buffer, RelabellingBuffer), seed)
    size = buffer.n_envs
    for first in range(0, len(experience) - size + 1, size):
        obs, actions, rewards, next_obs, terminated, infos, _ = zip(*experience[first : first + size])
        stored = np.array(actions)
        if isinstance(model.action_space, spaces.Box):
            stored = model.policy.scale_action(stored)
        batches = stack(space, obs), stack(space, next_obs)
        buffer.add(*batches, stored, np.array(rewards, np.float32), np.array(terminated), list(infos))
    if buffer.size():
        model.learning_starts = 0
