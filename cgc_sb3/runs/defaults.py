"""The best known settings for each algorithm and world. It imports nothing, so that `cgc --help` is quick."""

from typing import Any

ALGORITHMS = {
    "dqn": "SB3's DQN, unchanged",
    "ddqn": "Double DQN; with --guide task, the paper's DDQN-RM",
    "dqrm": "a Q function for each machine state; with --guide linear --shaping paper, the paper's CGC-DQRM",
    "lrm-dqrm": "DQRM on a machine that it learns from traces",
    "ppo": "SB3's PPO",
    "recurrent-ppo": "sb3-contrib's PPO with an LSTM",
    "q": "tabular Q-learning",
}
GUIDES = ("none", "task", "linear", "branching")
SHAPINGS = ("none", "potential", "paper", "legs")
DATA_EPISODES = 1500

_DEEP_Q = {
    "n_envs": 16,
    "net_arch": [128, 128],
    "gamma": 0.9,
    "learning_rate": 1e-3,
    "final_learning_rate": 1e-4,
    "batch_size": 128,
    "buffer_size": 200_000,
    "learning_starts": 800,
    "train_freq": 1,
    "gradient_steps": 1,
    "target_update_interval": 800,
    "exploration_initial_eps": 0.3,
    "exploration_final_eps": 0.1,
    "exploration_fraction": 0.5,
}
_PPO = {
    "n_envs": 16,
    "net_arch": [64, 64],
    "gamma": 0.9,
    "learning_rate": 2e-3,
    "final_learning_rate": 2e-4,
    "n_steps": 32,
    "batch_size": 256,
    "n_epochs": 4,
    "gae_lambda": 0.5,
    "ent_coef": 0.02,
    "clip_range": 0.2,
    "reward_scale": 1.0,
}
_BASE: dict[str, dict[str, Any]] = {
    "dqn": _DEEP_Q,
    "ddqn": _DEEP_Q,
    "dqrm": _DEEP_Q,
    "lrm-dqrm": _DEEP_Q | {"max_states": 10, "trace_steps": 200_000, "search_effort": 1.0},
    "ppo": _PPO,
    "recurrent-ppo": _PPO | {"lstm_hidden_size": 64},
    "q": {"gamma": 0.9, "learning_rate": 0.5, "final_learning_rate": 0.5, "epsilon": 0.1, "initial_value": 2.0},
}
_FAMILY = {
    "dqn": "deep-q",
    "ddqn": "deep-q",
    "dqrm": "deep-q",
    "lrm-dqrm": "deep-q",
    "ppo": "ppo",
    "recurrent-ppo": "ppo",
    "q": "q",
}

_SEARCHING = {"exploration_initial_eps": 1.0, "exploration_fraction": 0.3}
_PATIENT = {"gamma": 0.98, "learning_rate": 3e-4, "final_learning_rate": 1e-5, "exploration_fraction": 0.2}

# (world, algorithm or family, shaping) -> changes. None matches anything, and later entries win.
_TUNED: list[tuple[tuple[str | None, str | None, str | None], dict[str, Any]]] = [
    ((None, "deep-q", None), {"steps": 100_000}),
    ((None, "ppo", None), {"steps": 200_000}),
    ((None, "q", None), {"steps": 300_000}),
    # Where reward is sparse, only a long spell of random moves finds it.
    ((None, "deep-q", "none"), _SEARCHING),
    ((None, "ppo", "none"), {"gamma": 0.99, "gae_lambda": 0.95, "n_steps": 128, "batch_size": 1024, "steps": 500_000}),
    ((None, "deep-q", "paper"), _SEARCHING | {"steps": 400_000}),
    ((None, "deep-q", "legs"), {"steps": 50_000}),
    # Shaping already leads the way, and optimism would only lure the agent off it.
    ((None, "q", "legs"), {"initial_value": 0.0, "final_learning_rate": 0.1}),
    (("LockedDoors", None, "potential"), {"gamma": 0.97, "steps": 200_000}),
    # A step changes the potential by about 0.01, which PPO's critic cannot resolve unscaled.
    (("LockedDoors", "ppo", "potential"), {"gamma": 0.99, "reward_scale": 50.0, "ent_coef": 0.01, "steps": 400_000}),
    (("LockedDoors", "q", "potential"), {"initial_value": 0.0, "final_learning_rate": 0.1}),
    (("LockedDoors", "lrm-dqrm", None), {"max_states": 15}),
    (("TaxiAirports", "deep-q", None), {"steps": 50_000}),
    (("LetterWorld", "ppo", None), {"n_steps": 32, "batch_size": 256, "steps": 300_000}),
    # Optimism would make each new counter value look inviting.
    (("LetterWorld", "q", None), {"gamma": 0.95, "learning_rate": 0.4, "final_learning_rate": 0.03}),
    (("LetterWorld", "q", None), {"epsilon": 0.5, "initial_value": -1.5}),
    (("Office", "deep-q", None), _SEARCHING | {"exploration_final_eps": 0.3, "steps": 400_000}),
    (("Cookie", "deep-q", None), {"steps": 500_000}),
    (("TwoKeys", "deep-q", None), _SEARCHING | _PATIENT | {"steps": 1_500_000}),
    *(
        (
            (world, "q", None),
            {"learning_rate": 0.1, "final_learning_rate": 0.05, "initial_value": 1.0, "steps": 3_000_000},
        )
        for world in ("Cookie", "TwoKeys")
    ),
]


def default_hyperparameters(env_id: str, algo: str, shaping: str) -> dict[str, Any]:
    """They include `steps`, the default length of training."""
    values = dict(_BASE[algo])
    for (world, learner, mode), changes in _TUNED:
        if (
            (world is None or env_id.startswith(f"cgc/{world}-"))
            and learner in (None, algo, _FAMILY[algo])
            and mode in (None, shaping)
        ):
            values |= changes
    return values
