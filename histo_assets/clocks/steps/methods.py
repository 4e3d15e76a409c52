"""Methods, from what the fresh clocks record."""

from pathlib import PurePath

from histo_assets.age_kinds import age_caveat
from histo_assets.clocks.clock import ClockCard, load_clock
from histo_assets.encoders.steps.named import embedding_step
from histo_assets.engine.workspace import Workspace
from histo_assets.figures.cells import in_words

_MASKS = {"default": "by its colour against the glass", "paper": "by Otsu's threshold in HED space"}
_SCALINGS = {
    "stable": "scaled by their SD, with a floor for near-constant ones",
    "standard": "scaled by their SD",
}


def clock_methods(workspace: Workspace) -> list[str]:
    cards = [load_clock(path).card for path in workspace.files("clock", ".clock").values()]
    return [*_features(workspace, cards[0]), *_clocks(cards)] if cards else ["No clock has been fitted yet."]


def _features(workspace: Workspace, card: ClockCard) -> list[str]:
    n_features = len(card.feature_names)
    if card.recipe is None:
        return [f"Each slide was described by {n_features:,} features that were made elsewhere."]
    tiling, encoder = card.recipe.tiling, card.recipe.encoder
    study = workspace.study
    stamps = () if study.inputs.features else workspace.stamps(embedding_step(study)).values()
    runs = {
        f"{s.details['precision']} on {s.details['device'].upper()}" for s in stamps if "device" in s.details
    }
    colour = "converted to sRGB" if tiling.colour == "srgb" else "as stored"
    cap = f", of which at most {card.max_tiles:,} were drawn from each slide" if card.max_tiles else ""
    pooled = "pooled by the slide encoder" if encoder.is_slide_encoder else "averaged over tiles"
    return [
        f"Tissue was found {_MASKS[tiling.mask]} and divided into tiles of {tiling.stride} px at "
        f"{tiling.mpp:g} µm/px{cap}.",
        f"Views of {in_words(tiling.widths)} px around each tile's centre, with colours {colour}, were "
        f"resized to {encoder.input_px} px and embedded by {PurePath(encoder.name).name} (weights "
        f"{encoder.weights_hash[:12]}{', in ' + in_words(sorted(runs)) if runs else ''}).",
        f"The embeddings were {pooled}, giving {n_features:,} features for each slide.",
    ]


def _clocks(cards: list[ClockCard]) -> list[str]:
    settings = cards[0].settings
    tissues: dict[str, list[str]] = {}
    for card in cards:
        tissues.setdefault(card.settings.regressor, []).append(card.tissue)
    usual, *others = sorted(tissues, key=lambda name: -len(tissues[name]))
    exceptions = "; ".join(f"{name} for {in_words(tissues[name])}" for name in others)
    covariates = f" and on {in_words(settings.covariates)}" if settings.covariates else " alone"
    sentences = [
        f"For each tissue with at least {settings.min_donors} donors, age was regressed on these features"
        f"{covariates} (regressor: {usual}{'; ' + exceptions if others else ''}), with features "
        f"{_SCALINGS[settings.scaling]}."
    ]
    if settings.controls:
        sentences.append(
            f"Clocks learned from controls alone ({settings.controls}). Each other slide was predicted "
            "by the model of its donor's fold."
        )
    if "ridge" in tissues:
        chosen = "chosen within each training fold by leave-one-donor-out error"
        sentences.append(
            f"The ridge penalty was {f'fixed at {settings.alpha:g}' if settings.alpha else chosen}."
        )
    sentences.append(
        f"Accuracy is from {settings.folds}-fold cross-validation with each donor in one fold (seed "
        f"{settings.seed}), and its 95% intervals from resampling donors."
    )
    within = " of one batch" * any(card.metrics["n_batches"] != 1 for card in cards)
    if "ridge" in tissues and settings.permutations:
        sentences.append(
            f"p values are from {settings.permutations:,} refits with ages shuffled between donors{within}."
        )
    sentences.append(
        "A slide's age gap is its held-out prediction minus its donor's age; the adjusted gap is free of the "
        f"trend with age ({'a line' if settings.age_trend == 'linear' else 'a spline'}), as fitted on the "
        "other folds. Clocks that did not beat chance, or did so only between batches, gave no findings."
    )
    return [*sentences, *filter(None, [age_caveat("+".join(card.age_kind for card in cards))])]
