"""SB3's SAC, for continuous actions."""

from stable_baselines3 import SAC

from cgc_sb3.runs.actor_critic import ActorCriticLearner


class SacLearner(ActorCriticLearner):
    class Hyperparameters(ActorCriticLearner.Hyperparameters):
        ent_coef: float | str = "auto_0.1"

    model_class = SAC


LEARNER = SacLearner
