"""A guide's findings, as text and as plain data."""

from typing import Any

from cgc_envs.guidance.plan_guide import PlanGuide


def summarise(guide: PlanGuide) -> dict[str, Any]:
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
        "plan": guide.kind,
        "expected_travel": guide.expected_travel(),
        "episodes": guide.data_episodes,
        "dropped_episodes": 0,
        "observational_steps": guide.data_steps,
        "notes": guide.notes,
    }


def describe(summary: dict[str, Any]) -> str:
    lines = [
        f"Where things are, from {summary['episodes']:,} episodes ({summary['observational_steps']:,} steps), "
        "with 95% intervals:"
    ]
    width = max(map(len, summary["posterior"]))
    for thing, chances in summary["posterior"].items():
        shown = sorted(chances, key=lambda place: -chances[place])[:4] if len(chances) > 4 else chances
        cells = [f"{place} {_with_interval(chances[place], summary['intervals'][thing][place])}" for place in shown]
        lines.append(f"  {thing:<{width}}  " + "   ".join(cells))
    routes = [summary, *summary["runners_up"]]
    repeats = len({tuple(route["sequence"]) for route in routes}) < len(routes)
    best, *others = (_route(route, with_layout=repeats) for route in routes)
    lines += [f"Fitted as {summary['posterior_method']}.", "", f"Best sequence: {best}"]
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


def _with_interval(value: float, interval: tuple[float, float]) -> str:
    return f"{value:.3f} ({interval[0]:.2f}-{interval[1]:.2f})"


def _route(route: dict[str, Any], with_layout: bool) -> str:
    low, high = route["probability_interval"]
    layout = ", ".join(f"{thing} in {place}" for thing, place in route["layout"].items())
    text = f"{' -> '.join(route['sequence'])}, probability {route['probability']:.3g} ({low:.2g}-{high:.2g})"
    return f"{text}, with {layout}" if with_layout else text
