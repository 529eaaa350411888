"""Gradient steps on a Q network, given the loss's gradient at its outputs.

On a small network most of autograd's and the optimiser's time is overhead. So a plain ReLU network under
plain Adam is differentiated by hand, over one flat parameter vector. Any other goes through autograd.
"""

import math
from typing import Any

import torch as th
from torch import nn

from cgc_sb3.agents.networks import HeadedQNetwork


class AutogradDescent:
    def __init__(self, network: HeadedQNetwork, target: HeadedQNetwork, optimizer: th.optim.Optimizer) -> None:
        self.network, self.target, self.optimizer = network, target, optimizer
        self._output = th.zeros(0)

    def values(self, obs: Any, next_obs: Any) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """All outputs: the network's at `obs` and at `next_obs`, and the target network's at `next_obs`."""
        network, target = self.network, self.target
        with th.enable_grad():
            network.train(False)
            with th.no_grad():
                following = network.q_net(network.features(next_obs)), target.q_net(target.features(next_obs))
            network.train(True)
            self._output = network.q_net(network.features(obs))
        return self._output.detach(), *following

    def step(self, gradient: th.Tensor, max_norm: float) -> None:
        self.optimizer.zero_grad()
        self._output.backward(gradient)
        nn.utils.clip_grad_norm_(self.network.parameters(), max_norm)
        self.optimizer.step()

    def is_current(self, network: HeadedQNetwork, optimizer: th.optim.Optimizer) -> bool:
        return network is self.network and optimizer is self.optimizer


class ManualDescent(AutogradDescent):
    @staticmethod
    def suits(network: HeadedQNetwork, optimizer: th.optim.Optimizer) -> bool:
        layers, group = list(network.q_net), optimizer.param_groups[0]
        return (
            all(type(layer) is (nn.ReLU if number % 2 else nn.Linear) for number, layer in enumerate(layers))
            and not list(network.features_extractor.parameters())
            and all(weight.requires_grad and weight.device.type == "cpu" for weight in network.parameters())
            and type(optimizer) is th.optim.Adam
            and len(optimizer.param_groups) == 1
            and not any(group[option] for option in ("weight_decay", "amsgrad", "maximize"))
        )

    def __init__(self, network: HeadedQNetwork, target: HeadedQNetwork, optimizer: th.optim.Optimizer) -> None:
        super().__init__(network, target, optimizer)
        self._parameters = parameters = list(network.parameters())
        sizes = [parameter.numel() for parameter in parameters]
        # The modules and the optimiser keep views into these, so saving and loading work as usual.
        self._weights, self._gradient, self._mean, self._square = (th.zeros(sum(sizes)) for _ in range(4))
        self._counts = th.zeros(len(parameters))
        self._gradients = [part.view_as(p) for part, p in zip(self._gradient.split(sizes), parameters)]
        pieces = zip(
            parameters, self._weights.split(sizes), self._mean.split(sizes), self._square.split(sizes), self._counts
        )
        for parameter, weight, mean, square, count in pieces:
            parameter.data = weight.view_as(parameter).copy_(parameter.data)
            views = {"step": count, "exp_avg": mean.view_as(parameter), "exp_avg_sq": square.view_as(parameter)}
            for name, value in optimizer.state[parameter].items():
                views[name].copy_(value)
            optimizer.state[parameter] = self._last_state = views
        self._count = self._counts.numpy()
        self._layers, self._target_layers = (
            [(layer.weight.data.T, layer.bias.data) for layer in list(net.q_net)[::2] if isinstance(layer, nn.Linear)]
            for net in (network, target)
        )
        self._matrices = [parameter.data for parameter in parameters[::2]]
        self._inputs: list[th.Tensor] = []

    def is_current(self, network: HeadedQNetwork, optimizer: th.optim.Optimizer) -> bool:
        """Loading an optimiser's state, or moving the network, cuts the views off."""
        return (
            super().is_current(network, optimizer)
            and optimizer.state[self._parameters[-1]] is self._last_state
            and self._parameters[0].data_ptr() == self._weights.data_ptr()
        )

    @staticmethod
    def _forward(layers: list[tuple[th.Tensor, th.Tensor]], features: th.Tensor) -> list[th.Tensor]:
        activations = [features]
        for weight, bias in layers[:-1]:
            activations.append(th.addmm(bias, activations[-1], weight).relu_())
        return [*activations, th.addmm(layers[-1][1], activations[-1], layers[-1][0])]

    def values(self, obs: Any, next_obs: Any) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        both = (
            {key: th.cat([obs[key], next_obs[key]]) for key in obs}
            if isinstance(obs, dict)
            else th.cat([obs, next_obs])
        )
        features = self.network.features(both)
        size = len(features) // 2
        *inputs, output = self._forward(self._layers, features)
        self._inputs = [activation[:size] for activation in inputs]
        return output[:size], output[size:], self._forward(self._target_layers, features[size:])[-1]

    def step(self, gradient: th.Tensor, max_norm: float) -> None:
        for layer in reversed(range(len(self._layers))):
            th.mm(gradient.T, self._inputs[layer], out=self._gradients[2 * layer])
            th.sum(gradient, 0, out=self._gradients[2 * layer + 1])
            if layer:
                gradient = th.mm(gradient, self._matrices[layer]).mul_(self._inputs[layer].sign())
        if (norm := math.sqrt(self._gradient.dot(self._gradient))) > max_norm:
            self._gradient.mul_(max_norm / (norm + 1e-6))
        group = self.optimizer.param_groups[0]
        (beta1, beta2), count = group["betas"], float(self._count[0]) + 1
        self._count += 1
        self._mean.lerp_(self._gradient, 1 - beta1)
        self._square.mul_(beta2).addcmul_(self._gradient, self._gradient, value=1 - beta2)
        correction = math.sqrt(1 - beta2**count)
        # The floor keeps the square root off zeros and denormals, on which it is many times slower.
        scale = self._square.clamp(min=1e-30).sqrt_().add_(group["eps"] * correction)
        self._weights.addcdiv_(self._mean, scale, value=-group["lr"] * correction / (1 - beta1**count))
