"""The branching plan as a tree of decisions that fits a page."""

import heapq
import itertools
from dataclasses import dataclass, field

from cgc_envs.guidance.planning.branching import Branching, Node

LEAST_CHANCE = 0.015
"""Rarer outcomes of a look are folded into one branch."""
NEGLIGIBLE = 0.005
MAX_STOPS = 12


@dataclass
class Branch:
    finding: str
    """What the look before it showed."""
    chance: float
    """Of an episode coming this way."""
    stops: list[str] = field(default_factory=list)
    """The places visited, up to the next look that decides something."""
    is_finished: bool = False
    branches: list["Branch"] = field(default_factory=list)

    @property
    def n_leaves(self) -> int:
        return sum(branch.n_leaves for branch in self.branches) or 1


def decision_tree(plan: Branching, max_leaves: int = 18) -> Branch:
    """The likeliest branches are unfolded first, until there are `max_leaves`. It assumes that no look errs."""
    root, order = Branch("", 1.0), itertools.count()
    waiting = [(-1.0, next(order), root, _walk(plan, plan.root, root))]
    while waiting:
        _, _, branch, node = heapq.heappop(waiting)
        if node is None:
            continue
        arrivals = sorted(plan.arrivals(node), key=lambda arrival: -arrival.chance)
        shown = [arrival for arrival in arrivals if arrival.chance * branch.chance >= LEAST_CHANCE]
        folded = 1 - sum(arrival.chance for arrival in shown)
        has_rest = folded * branch.chance >= NEGLIGIBLE
        if not shown or root.n_leaves + len(shown) + has_rest - 1 > max_leaves:
            continue
        for chance, found, following in shown:
            child = Branch(", ".join(found) or "nothing new", chance * branch.chance)
            branch.branches.append(child)
            heapq.heappush(waiting, (-child.chance, next(order), child, _walk(plan, following, child, branch.stops)))
        if has_rest:
            branch.branches.append(Branch("other", folded * branch.chance))
    return root


def _walk(plan: Branching, node: Node, branch: Branch, before: list[str] | None = None) -> Node | None:
    """Fill in the branch's stops. Gives the node at which it forks, if it does."""
    while node.task_state not in plan.problem.task.terminal and len(branch.stops) < MAX_STOPS:
        stop = node.subgoal.place or node.subgoal.label
        if stop and [stop] != (branch.stops or before or [])[-1:]:
            branch.stops.append(stop)
        likeliest = max(plan.arrivals(node), key=lambda arrival: arrival.chance)
        if (1 - likeliest.chance) * branch.chance >= NEGLIGIBLE:
            return node
        if likeliest.node == node:
            return None
        node = likeliest.node
    branch.is_finished = node.task_state in plan.problem.task.accepting
    return None
