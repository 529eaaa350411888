"""How likely each known site is to work in this episode, given what has been seen in it."""

from collections import defaultdict

from cgc_envs.exploring.notebook import Notebook, Site

STRONG_CLUE = 0.25
"""A clue that raises a site's chance by this much is worth a new route."""
UNLIKELY = 0.2
"""A site that is discounted below this is no longer worth finishing the route to."""
RULED_OUT = 0.02
"""A site that is discounted below this waits until a search has failed."""


class Hunches:
    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        self.clues: set[Site] = set()
        """Each sighting and step so far, with its cell."""
        self.tries: defaultdict[Site, float] = defaultdict(float)
        """A site whose tries add up to 1 has failed."""
        self.discounts: dict[Site, float] = {}
        """What a site's chance is multiplied by, for the cues that did not show."""
        self._by_clues: dict[Site, float] = {}

    def chance(self, site: Site) -> float:
        """Its usual chance, or the best that a clue gives it, discounted."""
        discount = self.discounts.get(site, 1)
        if self.tries[site] >= 1 or discount <= RULED_OUT:
            return 0.0
        usual = self._notebook.sites[site.label][site] / (self._notebook.episodes + 1)
        return discount * max(usual, self._by_clues.get(site, 0))

    def note_clue(self, clue: Site) -> int:
        """Gives the steps that have a much likelier site than before."""
        self.clues.add(clue)
        promising = 0
        for site, chance in self._notebook.chances_given(clue).items():
            before = self._by_clues.get(site, 0)
            self._by_clues[site] = max(chance, before)
            if chance - before > STRONG_CLUE:
                promising |= site.label
        return promising

    def look_for_cues(self, cell: int, labels: int, held: int) -> list[Site]:
        """Discount the sites whose cue should have shown in this cell, and give those that are now unlikely."""
        unlikely = []
        for site, chance in self._notebook.chances_of_no_cue(cell).items():
            if site.label & held:
                continue
            if labels & self._notebook.cues[site.label]:
                self.discounts[site] = 1  # so it was missed before
                continue
            self.discounts[site] = self.discounts.get(site, 1) * chance
            if self.discounts[site] < UNLIKELY:
                unlikely.append(site)
        return unlikely
