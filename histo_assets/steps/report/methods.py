"""Methods, from what the fresh clocks record and from the settings of the steps that are fresh."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import PurePath

from histo_assets.clocks.clock import ClockCard, load_clock
from histo_assets.clocks.cohorts import age_caveat
from histo_assets.clocks.intervals import COVERAGE
from histo_assets.reports.document import Block, Section
from histo_assets.steps.analyses.frame import GAPS
from histo_assets.steps.encoders import FINE_TUNING_STEP, asset_keys, embedding_step
from histo_assets.steps.external.cohorts import study_cohorts
from histo_assets.steps.workspace import Workspace
from histo_assets.study import Study

_MASKS = {"default": "by its colour against the glass", "paper": "by Otsu's threshold in HED space"}
_SCALINGS = {
    "stable": "scaled by their SD, with a floor for near-constant ones",
    "standard": "scaled by their SD",
}
_WORDS = {"ischemic_minutes": "ischemic time", "hardy_scale": "Hardy scale"}


def methods_section(workspace: Workspace) -> Section:
    cards = [load_clock(path).card for path in workspace.files("clock", ".clock").values()]
    paragraphs = [
        [*_features(workspace, cards[0]), *_clocks(cards)] if cards else ["No clock has been fitted yet."],
        [*_analyses(workspace), *_external(workspace), *_models(workspace), *_blood(workspace)],
        [
            f"This report was made with Histo Assets {version('histo-assets')}, which implements the tissue "
            "clocks of Abila et al. (Nature Medicine 2026, doi:10.1038/s41591-026-04566-5)."
        ],
    ]
    return Section("Methods", [Block(text=[" ".join(sentences) for sentences in paragraphs if sentences])])


def described_settings(study: Study) -> object:
    """Those that the methods quote, and that could change without changing a result."""
    return [
        study.analysis.model_dump(include={"min_slides", "covariates"}),
        study.models.model_dump(exclude={"text": {"terms"}}),
        study.blood.fitting.model_dump(),
        {name: cohort.tolerance for name, cohort in study.cohorts.items()},
    ]


def _listed(items: Iterable[object]) -> str:
    *most, last = [_WORDS.get(str(item), str(item)) for item in items]
    return f"{', '.join(most)} and {last}" if most else last


def _features(workspace: Workspace, card: ClockCard) -> list[str]:
    n_features = len(card.feature_names)
    if card.recipe is None:
        return [f"Each slide was described by {n_features:,} features that were made elsewhere."]
    tiling, encoder = card.recipe.tiling, card.recipe.encoder
    study = workspace.study
    stamps = () if study.inputs.features else workspace.stamps(embedding_step(study)).values()
    runs = {f"{s.facts['precision']} on {s.facts['device'].upper()}" for s in stamps if "device" in s.facts}
    colour = "converted to sRGB" if tiling.colour == "srgb" else "as stored"
    cap = f", of which at most {card.max_tiles:,} were drawn from each slide" if card.max_tiles else ""
    pooled = "pooled by the slide encoder" if encoder.is_slide_encoder else "averaged over tiles"
    return [
        f"Tissue was found {_MASKS[tiling.mask]} and divided into tiles of {tiling.stride} px at "
        f"{tiling.mpp:g} µm/px{cap}.",
        f"Views of {_listed(tiling.widths)} px around each tile's centre, with colours {colour}, were "
        f"resized to {encoder.input_px} px and embedded by {PurePath(encoder.name).name} (weights "
        f"{encoder.weights_hash[:12]}{', in ' + _listed(sorted(runs)) if runs else ''}).",
        f"The embeddings were {pooled}, giving {n_features:,} features for each slide.",
    ]


def _clocks(cards: list[ClockCard]) -> list[str]:
    settings = cards[0].settings
    tissues: dict[str, list[str]] = {}
    for card in cards:
        tissues.setdefault(card.settings.regressor, []).append(card.tissue)
    usual, *others = sorted(tissues, key=lambda name: -len(tissues[name]))
    exceptions = "; ".join(f"{name} for {_listed(tissues[name])}" for name in others)
    covariates = f" and on {_listed(settings.covariates)}" if settings.covariates else " alone"
    sentences = [
        f"For each tissue with at least {settings.min_donors} donors, age was regressed on these features"
        f"{covariates} (regressor: {usual}{'; ' + exceptions if others else ''}), with features "
        f"{_SCALINGS[settings.scaling]}."
    ]
    if "ridge" in tissues:
        chosen = "chosen within each training fold by leave-one-donor-out error"
        sentences.append(
            f"The ridge penalty was {f'fixed at {settings.alpha:g}' if settings.alpha else chosen}."
        )
    sentences.append(
        f"Accuracy is from {settings.folds}-fold cross-validation with each donor in one fold (seed "
        f"{settings.seed}), and its 95% intervals from resampling donors."
    )
    if "ridge" in tissues and settings.permutations:
        sentences.append(
            f"p values are from {settings.permutations:,} refits with ages shuffled between donors."
        )
    sentences.append(
        "A slide's age gap is its held-out prediction minus its donor's age; the adjusted gap is free of the "
        "linear trend with age, as fitted on the other folds."
    )
    return [*sentences, *filter(None, [age_caveat("+".join(card.age_kind for card in cards))])]


def _analyses(workspace: Workspace) -> list[str]:
    if not _ran(workspace, GAPS) or (gaps := workspace.read_table(GAPS)).is_empty():
        return []
    settings = workspace.study.analysis
    used = [name for name in settings.covariates if gaps[name].drop_nulls().n_unique() > 1]
    return [
        f"In tissues with at least {settings.min_slides} slides, adjusted gaps were related to other "
        f"measures by least squares, with each donor counted once, given {_listed(['age', *used])}.",
        "Their p values are two-sided, and q values are Benjamini-Hochberg.",
    ]


def _external(workspace: Workspace) -> list[str]:
    sentences = []
    for cohort in study_cohorts(workspace.study):
        if _ran(workspace, cohort.scoring_step):
            tolerance = cohort.settings.tolerance
            tiles = (
                f"enough tiles for a sampling error within {tolerance:g} years" if tolerance else "every tile"
            )
            sentences.append(
                f"The cohort {cohort.name} was scored from {tiles} under each clock's own recipe, with "
                f"{COVERAGE:.0%} conformal intervals."
            )
    return sentences


def _models(workspace: Workspace) -> list[str]:
    models, sentences = workspace.study.models, []
    if (tuning := models.fine_tune) and (stamps := workspace.stamps(FINE_TUNING_STEP)):
        (facts,) = (stamp.facts for stamp in stamps.values())
        sentences.append(
            f"{_listed(asset_keys([tuning.base]))} was fine-tuned on organ labels for {tuning.epochs} epochs "
            f"at a learning rate of {facts['learning_rate']:.2g}, and epoch {facts['best_epoch']} was kept."
        )
    if (graph := models.graph) and _ran(workspace, "graph_network"):
        n_shapes = len(graph.layers) * len(graph.widths) * len(graph.dropouts)
        sentences.append(
            f"For each organ, graph networks on neighbouring tiles were trained for up to {graph.epochs} "
            f"epochs (architectures tried: {n_shapes})."
        )
    if (text := models.text) and _ran(workspace, "text_scores"):
        sentences.append(
            f"Up to {text.max_tiles:,} tiles of {text.tile_px} px from each slide were scored against "
            f"histological terms by {_listed(asset_keys(text.models))}."
        )
    return sentences


def _blood(workspace: Workspace) -> list[str]:
    if not _ran(workspace, "blood_model"):
        return []
    blood = workspace.study.blood
    labels = []
    if blood.archs4 and not blood.archs4_labels and _ran(workspace, "disease_effects"):
        labels = ["The diseases of ARCHS4's samples are model-labelled, and were not checked against GEO."]
    return [
        f"Adjusted gaps were predicted by ridge regression from whole-blood ln(1 + CPM) of genes with a "
        f"mean above {blood.min_expression:g}{', less their trends with age' if blood.remove_age else ''}, "
        f"in {blood.folds} donor folds and against {blood.permutations:,} shuffles.",
        *labels,
    ]


def _ran(workspace: Workspace, step_name: str) -> bool:
    return step_name in workspace.steps and bool(workspace.stamps(step_name))
