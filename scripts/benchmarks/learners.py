"""Learning speed."""

import gymnasium as gym
import pycrm_letter_world
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from timing import compare, per_second, rates, report, timed

import cgc_envs
from cgc_envs.wrappers import Labels, RewardMachineTask
from cgc_sb3 import CounterfactualReplayBuffer, DoubleDQN, QLearning
from cgc_sb3.agents.buffer_arrays import buffer_columns
from cgc_sb3.runs.algorithms import learner_class
from cgc_sb3.runs.settings import Options, complete


def tabular():
    def ours(counterfactual):
        env = gym.make("cgc/LetterWorld-v0")
        return QLearning(env, 0.01, 0.99, 0.1, 0.0, counterfactual, seed=0).learn(total_episodes=5000)

    report("Tabular Q-learning, first call (compiling, or loading from numba's cache)", f"{timed(ours, True)[0]:.2f} s")
    for counterfactual, name in ((False, "Q-learning"), (True, "counterfactual Q-learning")):
        seconds = min(timed(ours, counterfactual)[0] for _ in range(3))
        peer, _ = timed(pycrm_letter_world.tutorial, pycrm_letter_world.make(), counterfactual)
        report(
            f"The 5,000 episodes of pycrm's tutorial, {name}",
            f"{seconds * 1000:.0f} ms",
            f"pycrm {peer:.1f} s",
            peer / seconds,
            "≥ 200×",
        )


def tabular_loops():
    def learning(env, counterfactual):
        agent = QLearning(env, counterfactual=counterfactual, seed=0)
        return lambda: agent.learn(50_000) and 50_000

    for counterfactual, name in ((False, "Q-learning"), (True, "counterfactual Q-learning")):
        compiled = learning(gym.make("cgc/Office-v0"), counterfactual)
        plain = learning(gym.Wrapper(gym.make("cgc/Office-v0")), counterfactual)
        compare(f"Office, {name}, compiled", compiled, "the plain loop", plain)


def updating(algorithm, id, batch_size):
    model = algorithm("MlpPolicy", gym.make(id), learning_starts=2000, seed=0, device="cpu").learn(2000)

    def work():
        for _ in range(50):
            model.train(1, batch_size)
        return 50

    return work


def updates():
    for id in ("cgc/LockedDoors-v0", "CartPole-v1"):
        for size in (32, 256):
            ours, peer = (updating(algorithm, id, size) for algorithm in (DoubleDQN, DQN))
            compare(f"`DoubleDQN` updates, {id}, 64×64, batch {size}", ours, "SB3 DQN", peer, "≥ 2×")


def whole_training():
    """On CartPole, with the compiling done before the clock starts."""
    import sbx

    def learning(algorithm, n_envs, width, **settings):
        env, network = make_vec_env("CartPole-v1", n_envs, seed=0), {"net_arch": [width, width]}
        model = algorithm("MlpPolicy", env, policy_kwargs=network, learning_starts=256, seed=0, **settings)
        model.set_logger(Logger(None, []))
        model.learn(2048)
        return lambda: model.learn(2048, reset_num_timesteps=False) and 2048

    settings = {
        "1 environment, 64×64, batch 32, an update every 4 steps": {"n_envs": 1, "width": 64},
        "the same, 128 updates every 256 steps": {"n_envs": 1, "width": 64, "train_freq": 256, "gradient_steps": 128},
        "16 environments, 128×128, batch 128, an update a vector step": {
            "n_envs": 16, "width": 128, "batch_size": 128, "train_freq": 1,
        },
    }  # fmt: skip
    for name, chosen in settings.items():
        ours, sb3, jax = rates(*(learning(algorithm, **chosen) for algorithm in (DoubleDQN, DQN, sbx.DQN)), seconds=1)
        peers = f"SB3 {per_second(sb3)}, SBX {per_second(jax)}"
        report(f"`DoubleDQN` training, {name}", per_second(ours), peers, ours / max(sb3, jax), "≥ 2×")


def replay():
    def learning(model):
        model.set_logger(Logger(None, []))
        return lambda: model.learn(1000, reset_num_timesteps=False) and 1000

    def memory(model):
        return sum(column.nbytes for column in buffer_columns(model.replay_buffer).values())

    for n_states in (2, 50, 200):
        builder = cgc_envs.MachineBuilder("s0", counters=["laps"])
        for state in range(n_states):
            builder.edge(f"s{state}", f"s{(state + 1) % n_states}", "left", 1, add={"laps": 1})
        machine, models = builder.build(), []
        for extra in (
            {"replay_buffer_class": CounterfactualReplayBuffer, "replay_buffer_kwargs": {"machine": machine}},
            {},
        ):
            env = Labels(gym.make("CartPole-v1"), lambda o, a, obs, i: ["left"] if obs[3] < -1 else [], ["left"])
            models.append(
                DQN("MlpPolicy", RewardMachineTask(env, machine), buffer_size=100_000, seed=0, device="cpu", **extra)
            )
        ours, stock = rates(*map(learning, models), rounds=6, seconds=0.5)
        ratio = memory(models[0]) / memory(models[1])
        report(
            f"DQN with counterfactual replay, {n_states} states and a counter",
            f"{per_second(ours)}, {ratio:.2f}× the memory",
            f"plain replay {per_second(stock)}",
            ours / stock,
            "≥ 0.9×, ≤ 1.2×",
        )


def training():
    world = gym.make("cgc/LockedDoors-v0")
    guide = cgc_envs.find_guidance(world, cgc_envs.collect(world, 1500, seed=0))
    for algo in ("dqn", "ddqn", "dqrm", "ppo", "recurrent-ppo", "q"):
        settings = complete("cgc/LockedDoors-v0", Options(algo=algo))
        learner = learner_class(algo)(settings, guide)
        learner.advance(20_480)
        seconds, _ = timed(learner.advance, steps := 2_000_000 if algo == "q" else 20_480)
        report(f"Training `{algo}` on LockedDoors", per_second(steps / seconds))


def team_training():
    """From the start of a run, since a team meets new situations for longer."""
    world = gym.make("cgc/LockedDoors-v0")
    data = cgc_envs.explore(world, seed=0)

    def seconds(algo, agents):
        settings = complete("cgc/LockedDoors-v0", Options(algo=algo, agents=agents, steps=30_000 // (agents or 1)))
        learner = learner_class(algo)(settings, cgc_envs.find_guidance(world, data))
        return timed(learner.advance, settings.steps)[0]

    for algo in ("dqn", "ddqn", "ppo"):
        lone, team = map(min, zip(*((seconds(algo, None), seconds(algo, 2)) for _ in range(2))))
        work = f"Training `{algo}` for 30,000 rows of LockedDoors, two agents"
        report(work, f"{team:.2f} s", f"one agent {lone:.2f} s", team / lone, "≤ 1.2×")


BENCHMARKS = (tabular, tabular_loops, updates, whole_training, replay, training, team_training)
