"""Fine-tuning, graph networks, text scores and the encoder leaderboard."""

from histo_assets.errors import HistoError
from histo_assets.steps.encoders import encoder_keys
from histo_assets.steps.models.fine_tuning import fine_tuning_steps
from histo_assets.steps.models.graph_networks import graph_steps
from histo_assets.steps.models.leaderboard import leaderboard_steps
from histo_assets.steps.models.text_analyses import text_analysis_steps
from histo_assets.steps.models.text_scores import text_score_steps
from histo_assets.steps.step import Step
from histo_assets.study import Study

_PARTS = {"fine_tune": "Fine-tuning", "graph": "Graph networks", "text": "Text scores"}


def steps(study: Study) -> list[Step]:
    models = study.models
    if study.inputs.features:
        if asked := [f"[models.{part}]" for part in _PARTS if getattr(models, part)]:
            raise HistoError(f"This study has features and no slides, so it cannot run {', '.join(asked)}.")
        return []
    return [
        *(leaderboard_steps(study) if len(encoder_keys(study)) > 1 else []),
        *(fine_tuning_steps(study, models.fine_tune) if models.fine_tune else []),
        *(graph_steps(study, models.graph) if models.graph else []),
        *(text_score_steps(study, models.text) + text_analysis_steps(models.text) if models.text else []),
    ]


def switched_off(study: Study) -> list[str]:
    """For `histo status`: which file or setting would switch on what."""
    if study.inputs.features:
        return ["Fine-tuning, graph networks, text scores and the encoder leaderboard: need slides."]
    lines = [
        f"{title}: add [models.{part}]." for part, title in _PARTS.items() if not getattr(study.models, part)
    ]
    if len(encoder_keys(study)) == 1:
        lines.append("Encoder leaderboard: list a second encoder under [embedding].")
    return lines
