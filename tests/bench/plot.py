"""Draws what each measure costs with the agent, as a share of what it costs with HTCondor."""

import textwrap

from tests.bench.figures import HTCONDOR


def costs(results):
    """(label, our cost), with HTCondor's as 1. The cost of a rate is its inverse."""
    for measure in results.values:
        ratio = results.ratio(measure)
        if ratio is None or measure.peer != HTCONDOR:
            continue
        if measure.at_most is not None:
            yield measure.title, ratio
        elif measure.at_least is not None:
            yield f"{measure.title} (as time per job)", 1 / ratio


def draw(results, path):
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rows = list(costs(results))
    if not rows:
        print(f"{path} is not drawn: nothing was compared with HTCondor")
        return
    labels, ours = zip(*rows, strict=True)
    places = range(len(rows))
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(8.5, 1 + 0.42 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.barh(places, ours, height=0.6, color="#2b6cb0")
    axes.axvline(1, color="#555555", linewidth=0.8, linestyle=":")
    for place, cost in zip(places, ours, strict=True):
        axes.text(cost + 0.015, place, f"{cost:.2f}", va="center")
    axes.set_yticks(places, [textwrap.fill(label, 48) for label in labels])
    axes.invert_yaxis()
    axes.set_xlim(0, max(*ours, 1) + 0.15)
    axes.set_xlabel("Cost with the agent, where HTCondor's is 1 (shorter is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
