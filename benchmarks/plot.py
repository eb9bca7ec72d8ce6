"""The plot of saliency score against CPU time."""

from pathlib import Path

from matplotlib.figure import Figure


def plot_quality_against_time(results: dict[str, dict[str, tuple[float, float]]], to: Path) -> None:
    figure = Figure(figsize=(4.4 * len(results), 3.2), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False, sharey=True)[0]
    for axes, (name, methods) in zip(panels, results.items(), strict=True):
        for method, (seconds, score) in methods.items():
            point = seconds * 1000, score
            axes.scatter(*point, color="#c2410c" if method == "poemflow" else "#475569")
            axes.annotate(method, point, xytext=(0, 5), textcoords="offset points", ha="center")
        axes.set(xscale="log", title=name, xlabel="CPU time for one image (ms)")
        axes.margins(x=0.2, y=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("saliency score")
    figure.savefig(to, metadata={"Date": None} if to.suffix == ".svg" else None)
