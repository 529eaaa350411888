"""How Water moves, compiled. `bodies` is (4, 13): x, y and the two velocities, of the agent and then of each ball."""

import math

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.jit import inlined

SIDE, RADIUS, STEP_TIME = 400.0, 15.0, 0.1
BALL_SPEED, THRUST, TOP_SPEED = 30.0, 30.0, 90.0
N_BALLS, BALLS_PER_COLOUR = 12, 2
OBSERVATION_SIZE = 4 * (1 + N_BALLS)
X, Y, X_SPEED, Y_SPEED = range(4)
THRUSTS = np.array([(0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (0.0, -1.0), (-1.0, 0.0)])
"""Of the five actions."""


@inlined
def touches(bodies: Array, body: int) -> bool:
    return bool((bodies[X, body] - bodies[X, 0]) ** 2 + (bodies[Y, body] - bodies[Y, 0]) ** 2 < (2 * RADIUS) ** 2)


@inlined
def place(bodies: Array, body: int, across: float, up: float, turn: float) -> bool:
    """Start a body from three numbers in [0, 1). False means that it touches the agent, and must be placed again."""
    bodies[X, body], bodies[Y, body] = RADIUS + across * (SIDE - 2 * RADIUS), RADIUS + up * (SIDE - 2 * RADIUS)
    speed, angle = BALL_SPEED if body else 0.0, 2 * math.pi * turn
    bodies[X_SPEED, body], bodies[Y_SPEED, body] = speed * math.cos(angle), speed * math.sin(angle)
    return body == 0 or not touches(bodies, body)


@inlined
def advance(bodies: Array, right: float, up: float) -> int:
    """Take a step under this thrust, and give a bit for each colour whose touch began in it."""
    touched = 0
    for ball in range(N_BALLS):
        touched |= touches(bodies, 1 + ball) << ball
    bodies[X_SPEED, 0] = min(max(bodies[X_SPEED, 0] + THRUST * right, -TOP_SPEED), TOP_SPEED)
    bodies[Y_SPEED, 0] = min(max(bodies[Y_SPEED, 0] + THRUST * up, -TOP_SPEED), TOP_SPEED)
    for axis in range(2):
        for body in range(1 + N_BALLS):
            position = bodies[axis, body] + STEP_TIME * bodies[2 + axis, body]
            if not RADIUS <= position <= SIDE - RADIUS:  # it bounces
                position = 2 * min(max(position, RADIUS), SIDE - RADIUS) - position
                bodies[2 + axis, body] *= -1
            bodies[axis, body] = position
    labels = 0
    for ball in range(N_BALLS):
        if touches(bodies, 1 + ball) and not touched >> ball & 1:
            labels |= 1 << ball // BALLS_PER_COLOUR
    return labels


@inlined
def observe(bodies: Array, obs: Array) -> None:
    """Write the observation, whose entries lie from -1 to 1."""
    for axis in range(2):
        position, speed = bodies[axis, 0], bodies[2 + axis, 0]
        obs[axis], obs[2 + axis] = position / SIDE, speed / TOP_SPEED
        for body in range(1, 1 + N_BALLS):
            obs[4 * body + axis] = (bodies[axis, body] - position) * (1 / SIDE)
            obs[4 * body + 2 + axis] = (bodies[2 + axis, body] - speed) * (1 / (TOP_SPEED + BALL_SPEED))
