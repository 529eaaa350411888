"""The adapters between our environments and SB3's `VecEnv`."""

from cgc_sb3.vec_env.batch import BatchVecEnv
from cgc_sb3.vec_env.factories import make_vec_env, team_vec_env

__all__ = ["BatchVecEnv", "make_vec_env", "team_vec_env"]
