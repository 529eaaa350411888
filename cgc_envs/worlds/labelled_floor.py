"""What Office and Craft have in common."""

from collections.abc import Iterator, Mapping

from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Observation, Outcome, World


class LabelledFloor(World[None]):
    """A world in which only the agent moves. Some cells carry a label, and the task's machine does the paying."""

    labels: Mapping[Cell, str]
    hides_state = False
    pays_by_machine = True

    def initial(self) -> dict[None, float]:
        return {None: 1.0}

    def move(self, cell: Cell, shared: None, action: int) -> Iterator[Outcome[None]]:
        yield 1.0, self.grid.neighbours[cell][action], None, 0.0, False

    def observe(self, cell: Cell, shared: None) -> Observation:
        return cell

    def label(self, before: Observation | None, after: Observation) -> Iterator[str]:
        row, column = after
        if (row, column) in self.labels:
            yield self.labels[row, column]
