"""The rows of the paper's tables, and the figures that it prints for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from drm_tf.config import GIN_FOLDER, MODERN, PAPER, Recipe
from drm_tf.errors import UserError
from drm_tf.runs.run import RunDescription
from drm_tf.settings import BASELINE_HEADS, Settings

FULL = "full"
# The table that is counted, and trains nothing.
COSTS = "table5"
# The table of the rows that a user names by their gin files.
OWN = "own"
# Rows that average the probabilities of others, and train nothing themselves.
FUSED = {"two_stream": ("two_stream_rgb", "two_stream_flow")}
PAPER_COLUMNS = {"pev": "PEV", "nus_hh": "NUS h-h", "nus": "NUS", "jpl": "JPL"}


@dataclass(frozen=True)
class PaperRow:
    """`name` is a file in gin/variants, or None for other people's work, which is only quoted.

    `paper` holds the accuracies in the order of `PAPER_COLUMNS`.
    """

    name: str | None
    title: str
    paper: tuple[float | None, ...] = ()


TITLES = {
    "table1": "Table 1: other methods",
    "table2": "Table 2: relation modelling",
    "table3": "Table 3: appearance alone",
    "table4": "Table 4: motion alone",
    "attention": "Section 5.4.2: the attention module",
    OWN: "Your own rows",
}

TABLES = {
    "table1": (
        PaperRow(None, "RMF", (None, None, None, 86.0)),
        PaperRow(None, "Ryoo and Matthies", (None, None, None, 89.6)),
        PaperRow(None, "Narayan et al.", (None, 74.8, 77.9, 96.7)),
        PaperRow(None, "Yonetani et al., one view", (60.4, None, None, 75.0)),
        PaperRow(None, "convLSTM, raw frames", (None, None, 69.4, 70.6)),
        PaperRow(None, "convLSTM, frame differences", (None, None, 70.0, 90.1)),
        PaperRow("lrcn", "LRCN", (45.3, 65.4, 70.6, 78.5)),
        PaperRow("trn", "TRN", (49.3, 66.7, 74.7, 84.2)),
        PaperRow("two_stream", "Two-stream", (58.5, 78.6, 80.6, 93.4)),
        PaperRow(FULL, "Full model", (64.2, 80.2, 81.8, 98.4)),
        PaperRow(MODERN, "Modern model (ours, not in the paper)"),
        PaperRow(None, "Yonetani et al., two views", (69.2,)),
        PaperRow("two_view", "Full model, two views", (69.7,)),
    ),
    "table2": (
        PaperRow("ego", "Ego", (55.2, 67.9)),
        PaperRow("exo", "Exo", (53.1, 76.1)),
        PaperRow("concat", "Concat", (60.8, 77.9)),
        PaperRow("symmetrical", "Symmetrical blocks", (62.7, 78.1)),
        PaperRow("relation", "Relation branch", (63.0, 79.0)),
        PaperRow(FULL, "Both", (64.2, 80.2)),
    ),
    "table3": (
        PaperRow("two_stream_rgb", "Two-stream, RGB", (40.7, 63.8)),
        PaperRow("global_appearance", "Global appearance", (40.7, 63.8)),
        PaperRow("local_appearance", "Local appearance", (43.2, 65.1)),
        PaperRow("concat_appearance", "Concat", (44.2, 66.8)),
        PaperRow("interaction_appearance", "Interaction", (45.9, 68.2)),
    ),
    "table4": (
        PaperRow("two_stream_flow", "Two-stream, flow", (54.0, 73.2)),
        PaperRow("global_motion", "Global motion", (51.9, 52.3)),
        PaperRow("local_motion", "Local motion", (51.0, 69.6)),
        PaperRow("concat_motion", "Concat", (53.2, 73.4)),
        PaperRow("interaction_motion", "Interaction", (56.6, 75.0)),
    ),
    "attention": (
        PaperRow("local_appearance", "Learned masks", (43.2, 65.1)),
        PaperRow("reference_masks", "Reference masks"),
        PaperRow("no_segmentation", "No segmentation loss"),
    ),
}

# Table 5, which calls them FLOPs.
PAPER_COSTS = {
    "concat": 8.4971e10,
    "symmetrical": 8.4974e10,
    "relation": 8.4982e10,
    FULL: 8.4984e10,
}


def split_own(asked: Sequence[str]) -> tuple[list[str], dict[str, Path]]:
    """The names asked for, and the user's gin files among them, by their names as rows."""
    names: list[str] = []
    own: dict[str, Path] = {}
    for each in asked:
        if (path := Path(each).expanduser()).suffix != ".gin":
            names.append(each)
            continue
        if not path.is_file():
            raise UserError(f"There is no file {each} for a row.")
        if path.stem in (*own, *FUSED, *choose_rows()):
            raise UserError(f"There is already a row called {path.stem!r}. Rename {each}.")
        Recipe(files=[path]).check()
        own[path.stem] = path
    return names, own


def choose_rows(asked: Sequence[str] | None = None) -> list[str]:
    """The variants to train for these rows and tables (default: all), the full model first."""
    groups = {table: [row.name for row in rows if row.name] for table, rows in TABLES.items()}
    known = list(dict.fromkeys(name for names in groups.values() for name in names))
    groups[COSTS] = []
    if unknown := [name for name in asked or () if name not in (*groups, *known)]:
        raise UserError(
            f"There is no row {unknown[0]!r}. Choose from {', '.join([*groups, *known])}, "
            "or name a .gin file of your own."
        )
    names = [
        name for each in (known if asked is None else asked) for name in groups.get(each, [each])
    ]
    variants = dict.fromkeys(part for name in names for part in FUSED.get(name, [name]))
    return sorted(variants, key=lambda name: name != FULL)


@dataclass(frozen=True)
class TablesPlan:
    """What all the rows of one set of tables have in common.

    Attributes:
        own: The user's own rows. Each is a gin file of changes to the full model.
    """

    preset: str | None
    files: Sequence[Path]
    bindings: Sequence[str]
    finetune: bool
    own: Mapping[str, Path] = field(default_factory=dict)
    run: RunDescription | None = None

    def preset_of(self, row: str) -> str | None:
        if row == MODERN:
            return MODERN
        return PAPER if self.preset == MODERN else self.preset

    def settings(self, row: str) -> Settings:
        """The variants come last, so that no binding can turn one row into another."""
        # The preset and the bindings are for one of the two models, and leave the other as it is.
        for_this_row = (row == MODERN) == (self.preset == MODERN)
        recipe = Recipe(self.preset, self.files, self.bindings) if for_this_row else Recipe()
        if row == MODERN:
            return replace(recipe, preset=MODERN).settings()
        paths = [self.own.get(each, GIN_FOLDER / f"variants/{each}.gin") for each in (FULL, row)]
        variants = [path.read_text("utf-8-sig") for path in paths]
        preset = recipe.preset if recipe.chooses_model else PAPER
        recipe = Recipe(preset, recipe.files, [*recipe.bindings, *variants])
        # Beside a run of the full model, rows take its defaults, and so can share its stages.
        if self.run and {"attention", "motion"} <= self.run.settings.stages.keys():
            settings = recipe.settings_over(self.run.settings, self.run.preset)
        else:
            settings = recipe.settings()
        if settings.is_fitted:
            raise UserError(f"{self.own[row]} makes the modern model. A row changes the paper's.")
        if self.finetune or settings.head.kind in BASELINE_HEADS:
            return settings
        stages = tuple(name for name in settings.training.stages if name != "finetune")
        return replace(settings, training=replace(settings.training, stages=stages))
