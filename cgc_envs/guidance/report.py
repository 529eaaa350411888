"""A guide's findings, as text and as plain data."""

import math
from typing import Any

from cgc_envs.guidance.inference.problem import NOWHERE
from cgc_envs.guidance.plan_guide import PlanGuide

MAX_SHOWN_PLACES = 4


def summarise(guide: PlanGuide) -> dict[str, Any]:
    """The findings as plain data, which `cgc findse --json` prints."""
    posterior = guide.posterior
    routes = [
        {
            "sequence": route.sequence,
            "probability": route.probability,
            "probability_interval": posterior.interval(route.layout),
            "layout": route.layout,
            "travel": route.travel,
        }
        for route in guide.routes
    ]
    return {
        **routes[0],
        "runners_up": routes[1:],
        "posterior": dict(posterior),
        "intervals": posterior.intervals,
        "posterior_method": posterior.method,
        "places": posterior.places,
        "sensors": guide.inference.sensors.summary(),
        "plan": guide.kind,
        "expected_travel": guide.expected_travel(),
        "episodes": guide.data_episodes,
        "dropped_episodes": 0,
        "observational_steps": guide.data_steps,
        "notes": guide.notes,
    }


def describe(summary: dict[str, Any]) -> str:
    """The text form of what `summarise` gives."""
    lines = [
        f"Where things are, from {summary['episodes']:,} episodes ({summary['observational_steps']:,} steps), "
        "with 95% intervals:"
    ]
    width = max(map(len, summary["posterior"]))
    for thing, chances in summary["posterior"].items():
        cells = [
            f"{place} {_with_interval(chances[place], summary['intervals'][thing][place])}" for place in _shown(chances)
        ]
        lines.append(f"  {thing:<{width}}  " + "   ".join(cells))
    routes = [summary, *summary["runners_up"]]
    repeats = len({tuple(route["sequence"]) for route in routes}) < len(routes)
    best, *others = (_route(route, with_layout=repeats) for route in routes)
    lines.append(f"Fitted as {summary['posterior_method']}.")
    if not summary["sensors"]["things"]:
        lines.append("The log shows no missed sighting and no false alarm.")
    lines += ["", f"Best sequence: {best}"]
    lines += [f"  runner-up:   {other}" for other in others]
    travel = summary["expected_travel"]
    lines += ["", f"Plan: {summary['plan']}."]
    if "search" in travel:
        lines.append(
            f"Always trying the place that is nearest for its chance takes about {travel['search']:.1f} steps."
        )
    if "branching" in travel:
        saving = f", which saves {travel['search'] - travel['branching']:.1f}" if "search" in travel else ""
        lines.append(f"The branching plan takes about {travel['branching']:.1f}{saving}.")
    return "\n".join(lines + summary["notes"])


def _shown(chances: dict[str, float]) -> list[str]:
    """The places that fit a line, and "nowhere" if the thing has it."""
    places = [place for place in chances if place != NOWHERE]
    if len(places) > MAX_SHOWN_PLACES:
        places = sorted(places, key=lambda place: -chances[place])[:MAX_SHOWN_PLACES]
    return [*places, NOWHERE] if NOWHERE in chances else places


def rounded_outwards(interval: tuple[float, float], digits: int = 2) -> tuple[float, float]:
    """So that a printed interval holds whatever the exact one does."""
    return math.floor(interval[0] * 10**digits) / 10**digits, math.ceil(interval[1] * 10**digits) / 10**digits


def _with_interval(value: float, interval: tuple[float, float], digits: int = 2) -> str:
    low, high = rounded_outwards(interval, digits)
    shown = f"{value:.3f}" if value >= 0.01 or digits == 2 else f"{value:.2e}"
    return f"{shown} ({low:.{digits}f}-{high:.{digits}f})"


def _route(route: dict[str, Any], with_layout: bool) -> str:
    digits = max(2, 1 - math.floor(math.log10(route["probability_interval"][1])))
    probability = _with_interval(route["probability"], route["probability_interval"], digits)
    layout = ", ".join(f"{thing} in {place}" for thing, place in route["layout"].items())
    text = f"{' -> '.join(route['sequence'])}, probability {probability}"
    return f"{text}, with {layout}" if with_layout else text
