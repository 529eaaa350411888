"""`DoubleDQN`'s update by hand, for a plain ReLU network under plain Adam on the CPU.

On a small network most of autograd's and the optimiser's time is overhead. This gives the same weights, gradients and
moments up to rounding, several times faster.
"""

import math
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn
from torch.nn.modules.module import _has_any_global_hook
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from cgc_sb3.agents.networks import CounterExtractor, HeadedQNetwork
from cgc_sb3.agents.sampling import Batch

_EXTRACTORS = (CombinedExtractor, CounterExtractor, FlattenExtractor, nn.Flatten, nn.ModuleDict)
_KNOWN_FORWARD = {kind: kind.forward for kind in (HeadedQNetwork, nn.Sequential, nn.Linear, nn.ReLU, *_EXTRACTORS)}
_relu_backward = th.ops.aten.threshold_backward.default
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
            and list(map(id, group["params"])) == list(map(id, weights))
            and all(weight.requires_grad and weight.is_cpu and weight.dtype is th.float32 for weight in weights)
            and not any(weight._backward_hooks or weight._post_accumulate_grad_hooks for weight in weights)
            # A layer that was frozen for a while has had fewer steps.
            and len({float(optimizer.state[weight].get("step", 0)) for weight in weights}) == 1
        )

    def __init__(self, network: Any, target: Any, optimizer: th.optim.Optimizer) -> None:
        self.network, self.optimizer = network, optimizer
        weights = _weights_of(network)
        sizes = [weight.numel() for weight in weights]
        self._weights, self._gradient, self._mean, self._square = (th.zeros(sum(sizes)) for _ in range(4))
        self._counts = np.zeros(len(weights), np.float32)
        pieces = [flat.split(sizes) for flat in (self._weights, self._gradient, self._mean, self._square)]
        for weight, count, data, gradient, mean, square in zip(weights, th.from_numpy(self._counts), *pieces):
            weight.data, weight.grad = data.view_as(weight).copy_(weight.data), gradient.view_as(weight)
            moments = {"step": count, "exp_avg": mean.view_as(weight), "exp_avg_sq": square.view_as(weight)}
            for name, value in optimizer.state[weight].items():
                moments[name].copy_(value)
            optimizer.state[weight] = moments
        self._layers, self._target_layers = (
            [(layer.weight.data.T, layer.bias.data) for layer in list(net.q_net)[::2]] for net in (network, target)
        )
        self._matrices = [weight.data for weight in weights[::2]]
        self._gradients = [weight.grad for weight in weights]
        self._moments = [optimizer.state[weight] for weight in weights]
        self._addresses = [weight.data_ptr() for weight in weights + _weights_of(target)]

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

    @th.inference_mode()  # spares each small operation autograd's bookkeeping
    def step(self, batch: Batch, max_norm: float) -> float:
        """Make one update, with the gradient's norm clipped to `max_norm`, and give the loss."""
        obs, next_obs = batch.observations, batch.next_observations
        if isinstance(obs, dict):
            both: Any = {key: th.cat([obs[key], next_obs[key]]) for key in obs}
        else:
            both = th.cat([obs, next_obs])
        features = self.network.extract_features(both, self.network.features_extractor)
        size = len(features) // 2
        *inputs, outputs = _forward(self._layers, features)
        values = outputs.numpy()
        next_target = _forward(self._target_layers, features[size:])[-1]
        loss, gradient = self._loss(batch, values[:size], values[size:], next_target.numpy())
        self._backward([activation[:size] for activation in inputs], th.from_numpy(gradient))
        if (norm := math.sqrt(self._gradient.dot(self._gradient)) + 1e-6) > max_norm:
            self._gradient.mul_(max_norm / norm)
        self._adam()
        return loss

    def _loss(self, batch: Batch, values: Any, next_values: Any, next_target: Any) -> tuple[float, Any]:
        """`compute_loss`, and its gradient at `values`. All three have the shape (steps, heads × actions)."""
        n_heads = self.network.n_heads
        n_actions = values.shape[1] // n_heads
        steps, before, after = batch.heads or (np.arange(len(values)), 0, 0)
        rows, next_rows = steps * n_heads + before, steps * n_heads + after
        next_actions = next_values.reshape(-1, n_actions).take(next_rows, axis=0).argmax(axis=1)
        following = next_target.take(next_rows * n_actions + next_actions)
        taken = rows * n_actions + batch.actions.numpy()
        errors = values.take(taken) - (batch.rewards.numpy() + batch.discounts.numpy() * following)
        clipped = np.minimum(np.maximum(errors, -1), 1)  # the Huber loss's gradient
        slopes = clipped / len(errors)
        gradient = np.bincount(taken, slopes, values.size).astype(np.float32)
        return float(slopes.dot(errors - clipped / 2)), gradient.reshape(values.shape)

    def _backward(self, inputs: list[th.Tensor], gradient: th.Tensor) -> None:
        for layer in reversed(range(len(inputs))):
            th.mm(gradient.T, inputs[layer], out=self._gradients[2 * layer])
            th.sum(gradient, 0, out=self._gradients[2 * layer + 1])
            if layer:
                gradient = _relu_backward(th.mm(gradient, self._matrices[layer]), inputs[layer], 0)

    def _adam(self) -> None:
        group = self.optimizer.param_groups[0]
        self._counts += 1
        (beta1, beta2), count = group["betas"], float(self._counts[0])
        self._mean.lerp_(self._gradient, 1 - beta1)
        self._square.mul_(beta2).addcmul_(self._gradient, self._gradient, value=1 - beta2)
        correction = math.sqrt(1 - beta2**count)
        # The floor keeps the square root off zeros and denormals, on which it is many times slower.
        scale = self._square.clamp(min=1e-30).sqrt_().add_(group["eps"] * correction)
        self._weights.addcdiv_(self._mean, scale, value=-group["lr"] * correction / (1 - beta1**count))


def _forward(layers: list[tuple[th.Tensor, th.Tensor]], features: th.Tensor) -> list[th.Tensor]:
    """Each layer's input, and then the last one's output."""
    activations = [features]
    for matrix, bias in layers[:-1]:
        activations.append(th.addmm(bias, activations[-1], matrix).relu_())
    matrix, bias = layers[-1]
    return [*activations, th.addmm(bias, activations[-1], matrix)]
