"""SB3's TD3, for continuous actions."""

from stable_baselines3 import TD3

from cgc_sb3.runs.actor_critic import ActorCriticLearner


class Td3Learner(ActorCriticLearner):
    model_class = TD3


LEARNER = Td3Learner
