import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.dqn.policies import DQNPolicy

import cgc_envs
import cgc_sb3
from cgc_envs.envs.registry import world_ids
from cgc_envs.wrappers import Labels, RewardMachineObservation, RewardMachineTask
from cgc_sb3 import DQRM, DoubleDQN, make_vec_env
from cgc_sb3.agents.buffer_arrays import buffer_to_arrays
from cgc_sb3.agents.networks import CounterExtractor, HeadedMlpPolicy, HeadedQNetwork
from cgc_sb3.agents.sampling import Batch

SMALL = {"buffer_size": 500, "learning_starts": 10**6, "learning_rate": 0.01, "seed": 0, "device": "cpu"}


def filled(algorithm=DoubleDQN, env=None, policy="MlpPolicy", **more):
    return algorithm(policy, env or gym.make("CartPole-v1"), **SMALL | more).learn(60)


def train(model, steps=3):
    np.random.seed(0)
    th.manual_seed(0)
    model.train(steps, 16)
    return model


def by_autograd(algorithm):
    return type("Plain", (algorithm,), {"_manual_descent": lambda self: None})


def assert_alike(model, reference):
    def facts(model):
        gradients = [weight.grad for weight in model.q_net.parameters()]
        moments = model.policy.optimizer.state_dict()["state"]
        return model.policy.state_dict(), gradients, moments, model.logger.name_to_value["train/loss"]

    th.testing.assert_close(facts(model), facts(reference), atol=2e-4, rtol=1e-3)


def test_the_loss_worked_by_hand():
    model = filled(policy_kwargs={"net_arch": []})
    for network, values in ((model.q_net, [1.0, 3.0]), (model.q_net_target, [10.0, 4.0])):
        network.q_net[0].load_state_dict({"weight": th.zeros(2, 4), "bias": th.tensor(values)})
    batch = Batch(th.zeros(2, 4), th.zeros(2, 4), th.tensor([0, 1]), th.tensor([1.0, 2.5]), th.tensor([0.5, 0.0]))
    # The targets are 1 + 0.5 × 4, where plain DQN would take the 10, and 2.5. So the errors are 2 and 0.5.
    assert model.compute_loss(batch).item() == (1.5 + 0.125) / 2


@pytest.mark.parametrize("id", world_ids())
def test_the_hand_written_step_is_autograds_on_every_world(id):
    def make():
        env = gym.make(id)
        return env if env.has_wrapper_attr("machine") else RewardMachineObservation(env, cgc_envs.task_machine(id))

    for algorithm in [DoubleDQN] if make().get_wrapper_attr("machine").counters else [DoubleDQN, DQRM]:
        models = [filled(kind, make(), max_grad_norm=0.05) for kind in (algorithm, by_autograd(algorithm))]
        for model in models:
            model.q_net_target.q_net[-1].bias.data[::3] += 2  # so that errors pass the quadratic part of the loss
            train(model)
        assert models[0]._descent and not models[1]._descent
        assert_alike(*models)


def test_steps_are_stored_as_sb3_stores_them():
    plain = type("Plain", (DoubleDQN,), {"_store_transition": DQN._store_transition})
    ours, stock = (buffer_to_arrays(filled(kind).replay_buffer) for kind in (DoubleDQN, plain))
    assert ours["buffer/dones"].any()
    np.testing.assert_equal(ours, stock)


def _freeze_for_a_while(model):
    model.q_net.q_net[0].requires_grad_(False)
    train(model).q_net.q_net[0].requires_grad_(True)


def _replace_a_target_layer(model):
    th.manual_seed(1)
    model.q_net_target.q_net[4] = th.nn.Linear(64, 2)


def _use(optimizer, **options):
    return lambda model: setattr(model.policy, "optimizer", optimizer(model.q_net.parameters(), **options))


CHANGES = {
    "frozen": lambda model: model.q_net.q_net[0].requires_grad_(False),
    "thawed": _freeze_for_a_while,
    "forward hook": lambda model: model.q_net.q_net[2].register_forward_hook(lambda _, inputs, output: -output),
    "pre-hook": lambda model: model.q_net_target.register_forward_pre_hook(lambda _, inputs: 9 * inputs[0] + 5),
    "backward hook": lambda model: model.q_net.q_net[2].register_full_backward_hook(lambda _, given, __: (-given[0],)),
    "gradient hook": lambda model: model.q_net.q_net[0].weight.register_hook(th.neg),
    "step hook": lambda model: model.policy.optimizer.register_step_pre_hook(lambda own, *_: own.zero_grad()),
    "patched forward": lambda model: setattr(model.q_net.q_net[1], "forward", th.tanh),
    "dropout": lambda model: model.q_net.q_net.insert(2, th.nn.Dropout(0.5)),
    "new layer": _replace_a_target_layer,
    "new data": lambda model: setattr(model.q_net.q_net[2].bias, "data", th.ones(64)),
    "cleared gradients": lambda model: model.policy.optimizer.zero_grad(),
    "weight decay": lambda model: model.policy.optimizer.param_groups[0].update(weight_decay=1),
    "another Adam": _use(th.optim.Adam, betas=(0.5, 0.9), fused=True),
    "SGD": _use(th.optim.SGD, momentum=0.9),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_updates_is_heeded(change):
    models = [train(filled(kind)) for kind in (DoubleDQN, by_autograd(DoubleDQN))]
    assert models[0]._descent
    for model in models:
        CHANGES[change](model)
        train(model)
    assert_alike(*models)


@pytest.mark.parametrize("algorithm", [DoubleDQN, DQRM])
def test_an_overridden_loss_or_forward_is_what_is_trained(algorithm):
    class Idle(algorithm):
        def compute_loss(self, batch):
            return 0 * super().compute_loss(batch)

    class Flat(HeadedQNetwork):
        def forward(self, obs):
            return 0 * super().forward(obs)

    class FlatPolicy(HeadedMlpPolicy):
        def make_q_net(self):
            return Flat(**self._update_features_extractor(self.net_args), n_heads=self.n_heads)

    for kind, policy, moves in (
        (Idle, "MlpPolicy", False),
        (algorithm, FlatPolicy, False),
        (algorithm, DQNPolicy, True),
    ):
        model = filled(kind, gym.make("cgc/Office-v0"), policy)
        before = model.q_net.parameters_to_vector()
        assert (train(model).q_net.parameters_to_vector() != before).any() == moves


def test_batch_norm_and_dropout_see_what_they_do_in_stock_dqn():
    class Extractor(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 4)
            self.layers, self.modes = th.nn.Sequential(th.nn.BatchNorm1d(4, affine=False), th.nn.Dropout()), set()

        def forward(self, obs):
            self.modes.add((self.training, th.is_grad_enabled()))
            return self.layers(obs)

    options = {"policy_kwargs": {"features_extractor_class": Extractor}, "learning_starts": 20}
    for algorithm in (DQN, DoubleDQN):
        extractor = filled(algorithm, **options).q_net.features_extractor
        assert extractor.layers[0].num_batches_tracked == 10 and extractor.modes == {(True, True), (False, False)}


@pytest.mark.parametrize("algorithm", [DoubleDQN, DQRM])
@pytest.mark.parametrize("batched", [True, False])
def test_success_on_the_last_step_does_not_bootstrap_and_a_timeout_does(algorithm, batched):
    task = cgc_envs.RewardMachine.from_text("initial s\naccepting z\ns -> z : a; reward 1")
    arguments = {"max_episode_steps": 1, "task": task}
    env = make_vec_env("Office-v0", 2, **arguments) if batched else gym.make("cgc/Office-v0", **arguments)
    batch = filled(algorithm, env, gamma=0.5)._sample_batch(200)
    won = batch.actions == 3  # `a` is just left of the start
    assert won.any() and (batch.rewards == won).all() and (batch.discounts == 0.5 * ~won).all()


class Echo(gym.Env):
    """Pays for the action that equals the number shown."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, space, show):
        self.observation_space, self.show = space, show

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.number = self.np_random.integers(-1, 2)
        return self.show(self.number), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.show(self.number), float(action == self.number), True, False, {}


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (spaces.Discrete(3, start=4), lambda number: number + 5),
        (spaces.MultiDiscrete([3, 2], start=[-1, 7]), lambda number: np.array([number, 8])),
        (spaces.Dict(a=spaces.Discrete(3, start=-1)), lambda number: {"a": number}),
    ],
)
def test_spaces_may_start_anywhere(space, show):
    policy = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    model = train(filled(env=Echo(space, show), policy=policy), 50)
    assert [model.predict(show(number), deterministic=True)[0] for number in (-1, 0, 1)] == [-1, 0, 1]


@pytest.mark.parametrize("algorithm", [DoubleDQN, DQRM])
@pytest.mark.parametrize("activation", [th.nn.ReLU, th.nn.Tanh])
def test_it_learns_from_dict_observations_by_either_step(algorithm, activation):
    inner = gym.make("CartPole-v1")
    inner = gym.wrappers.TransformObservation(
        inner, lambda obs: {"pole": obs}, spaces.Dict(pole=inner.observation_space)
    )
    machine = cgc_envs.MachineBuilder("a").edge("a", "b", "push", 1).edge("b", "a", "not push").build()
    env = RewardMachineTask(Labels(inner, lambda o, action, n, i: {"push": action == 1}, ["push"]), machine)
    model = filled(algorithm, env, "MultiInputPolicy", gamma=0.0, policy_kwargs={"activation_fn": activation})
    values = train(model, 60).q_net(model.policy.obs_to_tensor(env.reset(seed=0)[0])[0])
    assert bool(model._descent) == (activation is th.nn.ReLU)
    assert values[0].tolist() == pytest.approx([0, 1], abs=0.2)


def test_the_counter_extractor_loses_nothing_but_a_counters_size():
    def features(space, rows):
        return CounterExtractor(space)(th.tensor(rows, dtype=th.float32)).tolist()

    for space in (spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-1, 1, (2,))):
        assert features(space, [[0.25, -0.5]]) == [[0.25, -0.5]]
    space = spaces.Box(np.array([1, 0, -9000]), np.array([2, 2**31 - 1, 9000]), dtype=np.int64)
    assert features(space, [[2, 3, -77]]) == [[0, 1, 0, 0, 1, 1, 1, 0, -77]]
    with pytest.raises(cgc_envs.InputError, match="needs a Box"):
        CounterExtractor(spaces.Discrete(3))


def test_dir_lists_the_public_names():
    assert set(cgc_sb3.__all__) <= set(dir(cgc_sb3))
