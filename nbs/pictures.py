"""How the lessons show things: arrays as numbers and as pictures, and the scoreboard."""

import json
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from IPython.display import display

from gptlab.core.plots import COLORS

HERE = Path(__file__).resolve().parent

plt.rcParams.update({"axes.prop_cycle": cycler(color=COLORS), "axes.spines.top": False, "axes.spines.right": False})
plt.rcParams.update({"figure.figsize": (5.5, 3), "figure.constrained_layout.use": True, "legend.frameon": False})


def show(**arrays):
    """Print each array's name, its shape and its numbers."""
    with np.printoptions(precision=2, suppress=True):
        for name, array in arrays.items():
            gap = "\n" if np.ndim(array) > 1 else " "
            print(f"{name}, shape {np.shape(array)}:{gap}{np.array2string(np.asarray(array))}")


def show_shapes(tree):
    """Print where each array is in a nest of dictionaries and lists, and its shape."""
    for path, array in jax.tree.leaves_with_path(tree):
        print(f"{jax.tree_util.keystr(path):48} {np.shape(array)}")


def heatmaps(matrices, rows=None, columns=None):
    """Draw small matrices side by side, with their numbers. `matrices` has each one's title as its key."""
    widths = [np.shape(matrix)[1] for matrix in matrices.values()]
    height = max(len(matrix) for matrix in matrices.values())
    size = (0.55 * sum(widths) + 0.6 * len(widths) + 0.4, 0.45 * height + 0.9)
    _, axes = plt.subplots(1, len(matrices), figsize=size, width_ratios=widths, squeeze=False)
    for ax, (title, matrix) in zip(axes[0], matrices.items()):
        matrix = np.asarray(matrix, float)
        reach = 1.8 * np.abs(matrix[np.isfinite(matrix)]).max()
        ax.imshow(matrix, cmap="RdBu", vmin=-reach, vmax=reach)
        for (i, j), value in np.ndenumerate(matrix):
            ax.text(j, i, f"{round(value, 2) + 0:g}", ha="center", va="center", fontsize=9)
        ax.set_title(title, fontsize=10)
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        if rows and len(rows) == matrix.shape[0]:
            ax.set_yticks(range(len(rows)), rows)
        if columns and len(columns) == matrix.shape[1]:
            ax.set_xticks(range(len(columns)), columns)


def plot_losses(curves, every=10):
    """Draw training losses, as the mean of each few steps. `curves` has each one's label as its key."""
    for label, losses in curves.items():
        means = np.reshape(losses, (-1, every)).mean(axis=1)
        plt.plot(np.arange(1, len(means) + 1) * every, means, label=label)
    plt.axhline(np.log(1024), color="grey", linestyle=":", label="a blind guess")
    plt.gca().set(xlabel="step", ylabel="training loss, nats per token")
    plt.legend(loc="upper right", bbox_to_anchor=(1, 0.92))


# Scores can be compared only within one of these panels.
ALONE = "One model, fixed after training"
HELPED = "The last of those, scored with help"
ADAPTING = "Learning from the text while reading it"
BASELINE = "interpolated counts"


def _saved_rows():
    """What each lesson gave to `scoreboard`, when its notebook was last run and saved."""
    for path in sorted(HERE.glob("[0-9][0-9]_*.ipynb")):
        for cell in json.loads(path.read_bytes())["cells"]:
            for output in cell.get("outputs", ()):
                yield from output.get("metadata", {}).get("scores", ())


def saved_score(name):
    """The mean score of an earlier lesson's entry."""
    for row in _saved_rows():
        if row["name"] == name:
            return float(np.mean(row["scores"]))
    raise LookupError(f"'{name}' is not on the scoreboard. Run the lesson that puts it there, and save its notebook.")


def _draw_panel(ax, rows, lesson):
    for height, row in enumerate(rows):
        scores = row["scores"]
        color = "C0" if row["lesson"] == lesson else "0.45"
        ax.plot(scores, [height] * len(scores), "o", color=color, alpha=0.6, markersize=5)
        figure = f"{np.mean(scores):.3f}"
        if len(scores) > 1:
            figure += f" ± {np.std(scores, ddof=1):.3f}"
        ax.text(1.02, height, figure, va="center", color=color, transform=ax.get_yaxis_transform())
        if row["name"] == BASELINE:
            ax.axvline(scores[0], color="C1", linestyle=":")
    ax.set_yticks(range(len(rows)), [f"{row['lesson']}. {row['name']}" for row in rows])
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.grid(axis="y", color="0.92")


def scoreboard(lesson, alone=None, helped=None, adapting=None):
    """Show this lesson's validation losses under the earlier lessons'. An entry is a score, or one for each seed."""
    own = []
    for panel, entries in {ALONE: alone, HELPED: helped, ADAPTING: adapting}.items():
        for name, scores in (entries or {}).items():
            rounded = [round(float(score), 4) for score in np.ravel(scores)]
            own.append({"lesson": lesson, "panel": panel, "name": name, "scores": rounded})
    rows = [row for row in _saved_rows() if row["lesson"] < lesson] + own
    panels = {panel: [row for row in rows if row["panel"] == panel] for panel in (ALONE, HELPED, ADAPTING)}
    panels = {panel: found for panel, found in panels.items() if found}
    heights = [len(found) for found in panels.values()]
    size = (7, 0.6 + 0.4 * len(panels) + 0.24 * len(rows))
    figure, axes = plt.subplots(len(panels), figsize=size, height_ratios=heights, sharex=True, squeeze=False)
    for ax, (panel, found) in zip(axes[:, 0], panels.items()):
        _draw_panel(ax, found, lesson)
        ax.set_title(panel, loc="left", fontsize=10, fontweight="bold")
    ax.set_xlabel("validation loss, bits per byte (lower is better)")
    plt.close(figure)
    display(figure, metadata={"scores": own})
