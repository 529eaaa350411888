"""Fitting the sensors and the layouts together."""

from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.evidence import Looks, Viewpoints
from cgc_envs.guidance.inference.layouts import Evidence, Mixture, beliefs, fit_layouts, refit
from cgc_envs.guidance.inference.sensor_fitting import (
    CLEAR_GAIN,
    Sensor,
    fit_sensor,
    improve,
    likelihoods,
    rival_sensors,
    simplest_sensor,
)

SAMPLE_EPISODES = 4000
"""Sensors are fitted to at most this many episodes. The layouts use all."""
MAX_ROUNDS = 20
ENOUGH_STEPS = 30


class Estimate(NamedTuple):
    """The fitted layouts and each thing's sensor."""

    mixture: Mixture
    sensors: list[Sensor]
    sample: list[Looks]
    """The looks that the sensors were fitted to."""
    evidence: Evidence
    """For the intervals: that of all episodes, or of the sample if all have too many patterns."""


def estimate(looks: list[Looks], views: Viewpoints) -> Estimate:
    """Fit each thing on its own for a start, and then the sensors and the joint layouts in turn."""
    n_episodes = len(looks[0].allowed)
    chosen = np.sort(np.random.default_rng(0).permutation(n_episodes)[:SAMPLE_EPISODES])
    sample = [each.of(chosen) for each in looks]
    fits = [fit_sensor(simplest_sensor(part, views), part, views) for part in sample]
    sensors, support = [fit.sensor for fit in fits], np.array([fit.chances > 0 for fit in fits])
    evidence = Evidence.of(_likelihoods(sensors, looks))
    mixture = fit_layouts(evidence, support)
    if not all(sensor.is_exact for sensor in sensors):
        sensors = _refit_sensors(sensors, mixture, sample, views)
        evidence = Evidence.of(_likelihoods(sensors, looks))
        mixture = refit(mixture, evidence)
    # A logger that follows one thing to another can make a thing look absent when it is taken on its own.
    sampled = _likelihoods(sensors, sample)
    present = 1 - beliefs(mixture, sampled)[..., -1]
    gain = np.log((1 - mixture.marginals[:, -1:]) / present.clip(1e-30)).sum(axis=1)
    if (spurious := support[:, -1] & (gain < CLEAR_GAIN)).any():
        support[spurious, -1] = False
        mixture = fit_layouts(evidence, support)
    if len(evidence.counts) > SAMPLE_EPISODES:
        evidence = Evidence.of(sampled)
    return Estimate(mixture, sensors, sample, evidence)


def _refit_sensors(sensors: list[Sensor], mixture: Mixture, sample: list[Looks], views: Viewpoints) -> list[Sensor]:
    """Expectation maximisation over the sensors and the layouts together."""
    for _ in range(MAX_ROUNDS):
        believed = beliefs(mixture, _likelihoods(sensors, sample))
        sensors = [
            sensor if sensor.is_exact else improve(sensor, looks, views, belief)
            for sensor, looks, belief in zip(sensors, sample, believed)
        ]
        previous, mixture = mixture, refit(mixture, Evidence.of(_likelihoods(sensors, sample)), 10)
        if np.abs(mixture.marginals - previous.marginals).max() < 3e-4:
            break
    return sensors


def readings_of(found: Estimate, views: Viewpoints) -> list[Evidence]:
    """The evidence under the fitted sensors, and then under the best and worst that the log does not rule out."""
    rivals = zip(*(rival_sensors(sensor, looks, views) for sensor, looks in zip(found.sensors, found.sample)))
    fitted = _likelihoods(found.sensors, found.sample)
    others = [_likelihoods(list(rival), found.sample) for rival in rivals]
    others.append(np.array([_surely_known(*each) for each in zip(fitted, found.sensors, found.sample)]))
    return [found.evidence, *(Evidence.of(other) for other in others if np.abs(other - fitted).mean() > 1e-3)]


def _surely_known(likelihood: Array, sensor: Sensor, looks: Looks) -> Array:
    """Only a thing's steps tell which place a view from afar belongs to. With few of them, go by those alone."""
    is_placed = looks.allowed.sum(axis=1) == 1
    is_seen_from_afar = sensor.elsewhere > 2 * sensor.by_area[0, -1]
    return looks.allowed.astype(float) if is_seen_from_afar and is_placed.sum() < ENOUGH_STEPS else likelihood


def _likelihoods(sensors: list[Sensor], looks: list[Looks]) -> Array:
    return np.array([likelihoods(sensor, each)[0] for sensor, each in zip(sensors, looks)])
