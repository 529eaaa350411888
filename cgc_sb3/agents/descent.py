"""`DoubleDQN`'s update by hand, for a plain ReLU network under plain Adam on the CPU.

On a small network most of autograd's and the optimiser's time is overhead. This gives the same weights, gradients and
moments up to rounding, several times faster.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn
from torch.nn.modules.module import _has_any_global_hook
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from cgc_envs.arrays import Array
from cgc_sb3.agents import descent_kernels as kernels
from cgc_sb3.agents.networks import CounterExtractor, HeadedQNetwork, OptionNetwork
from cgc_sb3.agents.radar import RadarExtractor
from cgc_sb3.agents.sampling import Batch, tensors

_EXTRACTORS = (CombinedExtractor, CounterExtractor, FlattenExtractor, RadarExtractor, nn.Flatten, nn.ModuleDict)
_KNOWN_FORWARD = {
    kind: kind.forward for kind in (HeadedQNetwork, OptionNetwork, nn.Sequential, nn.Linear, nn.ReLU, *_EXTRACTORS)
}
_CPU = th.device("cpu")
_ADAM_VARIANTS = ("weight_decay", "amsgrad", "maximize", "capturable", "differentiable")


def _is_unchanged(module: Any) -> bool:
    """Whether a module and its parts are of known classes, with no hook and no other `forward`."""
    own, kind = vars(module), type(module)  # each attribute of a module is slow to look up
    if kind.forward is not _KNOWN_FORWARD.get(kind) or "forward" in own:
        return False
    if own["_forward_hooks"] or own["_forward_pre_hooks"] or own["_backward_hooks"] or own["_backward_pre_hooks"]:
        return False
    return not own["_modules"] or all(map(_is_unchanged, own["_modules"].values()))


def _is_relu_network(network: Any) -> bool:
    if not _is_unchanged(network) or type(network._modules["features_extractor"]) not in _EXTRACTORS:
        return False
    kinds = list(map(type, network._modules["q_net"]))
    return kinds == [nn.Linear, nn.ReLU] * (len(kinds) // 2) + [nn.Linear]


def _weights_of(network: Any) -> list[Any]:
    """Each layer's matrix and bias. `parameters()` would cost a tenth of an update."""
    return [weight for layer in network._modules["q_net"] for weight in layer._parameters.values()]


def _array_encoder(network: Any) -> Callable[[Array], Array] | None:
    """The network's `extract_features` for NumPy observations, where that is simple enough to do without torch."""
    space = network.observation_space
    if type(network.features_extractor) is not FlattenExtractor:
        return None
    if isinstance(space, spaces.Box) and len(space.shape) == 1 and network.suffix is None:
        return partial(np.ascontiguousarray, dtype=np.float32)
    return None if network.one_hot is None else network.one_hot.of_array


class ManualDescent:
    """Keeps all weights in one flat vector, and likewise their gradients and Adam's moments.

    The modules and the optimiser hold views into these, so saving, loading and autograd work as usual.

    :param network: The network that learns.
    :param target: Its slow copy.
    :param optimizer: The Adam that it stands in for.
    """

    @staticmethod
    def suits(network: Any, target: Any, optimizer: Any) -> bool:
        """Whether autograd and the optimiser would do nothing that this does not."""
        if _has_any_global_hook() or _global_optimizer_pre_hooks or _global_optimizer_post_hooks:
            return False
        if type(optimizer) is not th.optim.Adam or len(optimizer.param_groups) > 1 or "step" in vars(optimizer):
            return False
        if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
            return False
        if not (_is_relu_network(network) and _is_relu_network(target)):
            return False
        group, weights = optimizer.param_groups[0], _weights_of(network)
        return (
            not any(map(group.get, _ADAM_VARIANTS))
            and [weight.shape for weight in weights] == [weight.shape for weight in _weights_of(target)]
            and list(map(id, group["params"])) == list(map(id, weights))
            and all(weight.requires_grad and weight.is_cpu and weight.dtype is th.float32 for weight in weights)
            and not any(weight._backward_hooks or weight._post_accumulate_grad_hooks for weight in weights)
            # A layer that was frozen for a while has had fewer steps.
            and len({float(optimizer.state[weight].get("step", 0)) for weight in weights}) == 1
        )

    def __init__(self, network: Any, target: Any, optimizer: th.optim.Optimizer) -> None:
        self.network, self.optimizer = network, optimizer
        weights, target_weights = _weights_of(network), _weights_of(target)
        sizes = [weight.numel() for weight in weights]
        vectors, self._counts = [th.zeros(sum(sizes)) for _ in range(5)], np.zeros(len(weights), np.float32)
        pieces = zip(weights, target_weights, th.from_numpy(self._counts), *(flat.split(sizes) for flat in vectors))
        for weight, target_weight, count, data, target_data, gradient, mean, square in pieces:
            weight.data, weight.grad = data.view_as(weight).copy_(weight.data), gradient.view_as(weight)
            target_weight.data = target_data.view_as(weight).copy_(target_weight.data)
            moments = {"step": count, "exp_avg": mean.view_as(weight), "exp_avg_sq": square.view_as(weight)}
            for name, value in optimizer.state[weight].items():
                moments[name].copy_(value)
            optimizer.state[weight] = moments
        widths = np.array([weights[0].shape[1], *(len(bias) for bias in weights[1::2])])
        self._flat = kernels.Flat(*(flat.numpy() for flat in vectors), widths)  # type: ignore[call-arg]
        self._gradients = [weight.grad for weight in weights]
        self._moments = [optimizer.state[weight] for weight in weights]
        self._addresses = [weight.data_ptr() for weight in weights + target_weights]
        self._encode = _array_encoder(network)

    def is_current(self, network: Any, target: Any, optimizer: th.optim.Optimizer) -> bool:
        """Whether the views still hold. Loading an optimiser's state, or replacing a layer, cuts them off."""
        weights = _weights_of(network)
        return (
            network is self.network
            and optimizer is self.optimizer
            and [weight.data_ptr() for weight in weights + _weights_of(target)] == self._addresses
            and all(weight.grad is gradient for weight, gradient in zip(weights, self._gradients))
            and all(optimizer.state[weight] is moments for weight, moments in zip(weights, self._moments))
        )

    def outputs(self, obs: Any) -> Array:
        """The network's last layer for a batch of NumPy observations, with the shape (steps, heads × actions)."""
        features = self._encode(obs) if self._encode else self._features(tensors(obs, _CPU))
        return kernels.outputs_of(self._flat.weights, self._flat.widths, features)

    @th.inference_mode()  # spares each small operation autograd's bookkeeping
    def _features(self, obs: Any) -> Array:
        features = self.network.extract_features(obs, self.network.features_extractor)
        return np.ascontiguousarray(features.numpy(), np.float32)

    def step(self, batch: Batch, max_norm: float, n_updates: int = 1) -> float:
        """Make an update from each of `n_updates` equal parts of the batch, and give the sum of their losses.

        The gradient's norm is clipped to `max_norm`.
        """
        obs, next_obs, size = batch.observations, batch.next_observations, len(batch.actions)
        if self._encode:
            features = self._encode(np.concatenate([obs.numpy(), next_obs.numpy()]))
        elif isinstance(obs, dict):
            features = self._features({key: th.cat([obs[key], next_obs[key]]) for key in obs})
        else:
            features = self._features(th.cat([obs, next_obs]))
        heads = batch.heads or (np.arange(size), np.zeros(size, np.int64), np.zeros(size, np.int64))
        columns = [*heads, batch.actions.numpy(), batch.rewards.numpy(), batch.discounts.numpy()]
        middle = len(features) // 2
        rows = kernels.Rows(features[:middle], features[middle:], *map(np.ascontiguousarray, columns))
        group = self.optimizer.param_groups[0]
        adam = kernels.Adam(*map(float, (group["lr"], *group["betas"], group["eps"], self._counts[0], max_norm)))
        self._counts += n_updates
        return kernels.descend(self._flat, rows, adam, int(self.network.action_space.n), n_updates)
