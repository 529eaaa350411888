"""A ReLU network's Double DQN update, compiled. Weights lie in one flat vector: each layer's matrix, then its bias."""

import math
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.jit import compiled_for_floats

TINY = np.float32(1e-30)
"""Adam's moments are cleared below this, since arithmetic on denormal numbers is many times slower."""


class Flat(NamedTuple):
    """Vectors of one length, and the widths of the layers that they hold, from the input to the output."""

    weights: Array
    target: Array
    gradient: Array
    mean: Array
    square: Array
    widths: Array


class Rows(NamedTuple):
    """A `Batch` as arrays. Each of the rows from `steps` on names its step, and the heads that it trains and reads."""

    features: Array
    next_features: Array
    steps: Array
    before: Array
    after: Array
    actions: Array
    rewards: Array
    discounts: Array


class Adam(NamedTuple):
    """Its settings, the updates that it has made, and the limit on the gradient's norm."""

    rate: float
    beta1: float
    beta2: float
    eps: float
    updates: float
    max_norm: float


@compiled_for_floats
def _layer(flat: Array, widths: Array, number: int) -> tuple[Array, Array]:
    """Views of a layer's matrix and bias."""
    start = 0
    for earlier in range(number):
        start += (widths[earlier] + 1) * widths[earlier + 1]
    inputs, outputs = widths[number], widths[number + 1]
    middle = start + inputs * outputs
    return flat[start:middle].reshape(outputs, inputs), flat[middle : middle + outputs]


@compiled_for_floats
def _activations(weights: Array, widths: Array, features: Array) -> list[Array]:
    """Each layer's input, and then the last one's output."""
    activations = [features]
    for number in range(len(widths) - 1):
        matrix, bias = _layer(weights, widths, number)
        outputs = np.dot(activations[-1], matrix.T)
        floor = np.float32(0 if number < len(widths) - 2 else -np.inf)
        for row in range(len(outputs)):
            for unit in range(len(bias)):
                total = outputs[row, unit] + bias[unit]
                outputs[row, unit] = floor if total < floor else total
        activations.append(outputs)
    return activations


@compiled_for_floats
def outputs_of(weights: Array, widths: Array, features: Array) -> Array:
    return _activations(weights, widths, features)[-1]


@compiled_for_floats
def epsilon_greedy(values: Array, draws: Array, epsilon: float) -> Array:
    """For each row of values, the best action or a random one. `draws` has two rows of numbers in [0, 1)."""
    actions = np.empty(len(values), np.int64)
    for row in range(len(values)):
        actions[row] = values[row].argmax() if draws[1, row] >= epsilon else int(draws[0, row] * values.shape[1])
    return actions


@compiled_for_floats
def _backward(flat: Flat, activations: list[Array], slopes: Array) -> None:
    """Fill in the gradient, from the loss's slope at each output."""
    for number in range(len(flat.widths) - 2, -1, -1):
        inputs = activations[number]
        by_matrix, by_bias = _layer(flat.gradient, flat.widths, number)
        np.dot(slopes.T, inputs, by_matrix)
        by_bias[:] = 0
        for row in range(len(slopes)):
            for unit in range(len(by_bias)):
                by_bias[unit] += slopes[row, unit]
        if number:
            slopes = np.dot(slopes, _layer(flat.weights, flat.widths, number)[0])
            for row in range(len(slopes)):
                for unit in range(slopes.shape[1]):
                    slopes[row, unit] = slopes[row, unit] if inputs[row, unit] > 0 else np.float32(0)


@compiled_for_floats
def _adam_step(flat: Flat, adam: Adam, count: float) -> None:
    weights, gradient, mean, square = flat.weights, flat.gradient, flat.mean, flat.square
    clip = np.float32(min(1.0, adam.max_norm / (math.sqrt(np.dot(gradient, gradient)) + 1e-6)))
    correction = math.sqrt(1 - adam.beta2**count)
    stride, eps = np.float32(adam.rate * correction / (1 - adam.beta1**count)), np.float32(adam.eps * correction)
    mean_share, square_share = np.float32(1 - adam.beta1), np.float32(1 - adam.beta2)
    for entry in range(len(weights)):
        slope = gradient[entry] * clip
        new_mean = mean[entry] + mean_share * (slope - mean[entry])
        new_square = square[entry] + square_share * (slope * slope - square[entry])
        gradient[entry] = slope
        mean[entry] = np.float32(0) if abs(new_mean) < TINY else new_mean
        square[entry] = np.float32(0) if new_square < TINY else new_square
        weights[entry] -= stride * new_mean / (np.sqrt(new_square) + eps)


@compiled_for_floats
def _distinct(features: Array) -> tuple[Array, Array]:
    """The distinct rows, and each row's index among them. In a grid world most of a batch are repeats."""
    words, slots = features.view(np.uint32), np.full(4 * len(features), -1)
    firsts, index, count = np.empty(len(features), np.int64), np.empty(len(features), np.int64), 0
    for row in range(len(features)):
        code = np.uint32(0)
        for column in range(words.shape[1]):
            code = np.uint32(code + (words[row, column] >> np.uint32(16)) * np.uint32(column * column * 40503 + 977))
        slot = np.int64(code % np.uint32(len(slots) - 1))
        while slots[slot] >= 0 and not _are_equal(words, firsts[slots[slot]], row):
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            slots[slot], firsts[count], count = count, row, count + 1
        index[row] = slots[slot]
    return features if count == len(features) else features[firsts[:count]], index


@compiled_for_floats
def _are_equal(words: Array, row: int, other: int) -> bool:
    difference = np.uint32(0)
    for column in range(words.shape[1]):
        difference |= words[row, column] ^ words[other, column]
    return bool(difference == 0)


@compiled_for_floats
def descend(flat: Flat, rows: Rows, adam: Adam, n_actions: int, n_updates: int) -> float:
    """Cut the rows into `n_updates` equal batches, make an update from each, and give the sum of their losses."""
    n_steps, n_rows, loss = len(rows.features) // n_updates, len(rows.steps) // n_updates, 0.0
    for update in range(n_updates):
        first = update * n_steps
        features, seen_as = _distinct(rows.features[first : first + n_steps])
        next_features, next_seen_as = _distinct(rows.next_features[first : first + n_steps])
        activations = _activations(flat.weights, flat.widths, features)
        values, next_values = activations[-1], outputs_of(flat.weights, flat.widths, next_features)
        next_target, slopes = outputs_of(flat.target, flat.widths, next_features), np.zeros_like(values)
        for row in range(update * n_rows, (update + 1) * n_rows):
            step, head = rows.steps[row] - first, rows.after[row] * n_actions
            seen, following = seen_as[step], next_seen_as[step]
            best, taken = head, rows.before[row] * n_actions + rows.actions[row]
            for other in range(head + 1, head + n_actions):
                if next_values[following, other] > next_values[following, best]:
                    best = other
            error = values[seen, taken] - (rows.rewards[row] + rows.discounts[row] * next_target[following, best])
            clipped = min(max(error, -1.0), 1.0)  # the Huber loss's slope
            slopes[seen, taken] += clipped / n_rows
            loss += clipped * (error - clipped / 2) / n_rows
        _backward(flat, activations, slopes)
        _adam_step(flat, adam, adam.updates + update + 1)
    return loss
