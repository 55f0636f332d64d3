"""Draws what each measure costs with the agent, as a share of what it costs with HTCondor."""

import textwrap

from tests.bench.figures import HTCONDOR


def costs(results):
    """(label, our cost, the target's cost), with HTCondor's as 1. The cost of a rate is its inverse."""
    for measure in results.values:
        ratio = results.ratio(measure)
        if ratio is None or measure.peer != HTCONDOR:
            continue
        if measure.at_most is not None:
            yield measure.title, ratio, measure.at_most
        elif measure.at_least is not None:
            yield f"{measure.title} (as time per job)", 1 / ratio, 1 / measure.at_least


def draw(results, path):
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rows = list(costs(results))
    if not rows:
        print(f"{path} is not drawn: nothing was compared with HTCondor")
        return
    labels, ours, targets = zip(*rows, strict=True)
    places = range(len(rows))
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(8.5, 1 + 0.42 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.barh(places, ours, height=0.6, color="#2b6cb0", label="agent")
    axes.scatter(targets, places, marker="|", s=260, color="#c05621", label="target", zorder=3)
    axes.axvline(1, color="#555555", linewidth=0.8, linestyle=":")
    for place, cost, target in zip(places, ours, targets, strict=True):
        near_target = 0 <= target - cost < 0.12
        axes.text((target if near_target else cost) + 0.015, place, f"{cost:.2f}", va="center")
    axes.set_yticks(places, [textwrap.fill(label, 48) for label in labels])
    axes.invert_yaxis()
    axes.set_xlim(0, max(*ours, *targets) + 0.15)
    axes.set_xlabel("Cost with the agent, where HTCondor's is 1 (shorter is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncol=2, frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
