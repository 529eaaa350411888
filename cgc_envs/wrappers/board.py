"""Where wrappers leave word of the latest step, for whoever draws it.

Gymnasium hands `render` down to the innermost environment, which cannot see its wrappers. So one of our worlds that
renders keeps a board, and clears it at each step. Wrappers post on it, and the renderer reads it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from cgc_envs.guidance.follower import Belief, Caption
from cgc_envs.machines.propositions import Propositions


class Board:
    """The labels and the caption of one environment's latest step.

    :param on_post: Called after each post.
    """

    def __init__(self, on_post: Callable[[], None]) -> None:
        self._on_post = on_post
        self.clear(new_episode=True)

    def clear(self, new_episode: bool) -> None:
        self.labels: tuple[str, ...] = ()
        self.caption, self.n_posts, self._shows_plan = Caption(), 0, False
        if new_episode:
            self._belief: Belief = ()

    def post_labels(self, propositions: Propositions, masks: Iterable[int]) -> None:
        """Post each agent's labels. The outermost wrapper posts last, and has the last word."""
        names = {name for mask in masks for name in propositions.names(mask)}
        self.labels = tuple(name for name in propositions if name in names)
        self._posted()

    def post_caption(self, caption: Caption, is_plan: bool = False) -> None:
        """A plan from data says more than a machine, so it stays. So does its last belief, once the task is over."""
        if is_plan:
            self._belief = caption.belief or self._belief
            self.caption, self._shows_plan = caption._replace(belief=self._belief), True
        elif not self._shows_plan:
            self.caption = caption
        self._posted()

    def _posted(self) -> None:
        self.n_posts += 1
        self._on_post()


def boards_of(env: Any) -> Sequence[Board]:
    """A board for each row that the environment draws; none unless it is one of our worlds with a render mode."""
    return [board for board in getattr(env.unwrapped, "boards", ()) if isinstance(board, Board)]
