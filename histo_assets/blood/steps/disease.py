"""Blood models applied to people with and without a disease."""

from histo_assets.blood import disease
from histo_assets.blood.archs4_labels import DEFAULT_LABELS
from histo_assets.blood.cohorts import MANIFEST_SCHEMA, control_notes, disease_gaps, disease_manifest
from histo_assets.blood.disease_figures import draw_heatmap, draw_volcano
from histo_assets.blood.model import SUFFIX, load_model
from histo_assets.blood.settings import BloodSettings
from histo_assets.blood.steps.models import GROUP
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.study import Study

_MODEL_LABELLED = "The diseases of ARCHS4's samples are model-labelled, and were not checked against GEO."


def disease_steps(study: Study) -> list[Step]:
    blood = study.blood
    return [
        Step(
            "disease_samples",
            GROUP,
            "Each blood sample of ARCHS4 or the case-control table: its disease, or why it is left out.",
            build=_manifest,
            settings=lambda workspace, _: [
                _archs4_version(blood),
                *map(
                    workspace.file_digest, (blood.archs4_labels or DEFAULT_LABELS, blood.case_control_samples)
                ),
                blood.case_control_samples and blood.case_control_samples.name,
            ],
            table="disease_samples",
            schema=MANIFEST_SCHEMA,
        ),
        Step(
            "disease_gaps",
            GROUP,
            "Each subject's organ gaps from blood. Compare them only within a series.",
            build=_gaps,
            deps=("disease_samples", "blood_model"),
            settings=lambda workspace, _: _gap_settings(workspace, blood),
            table="disease_gaps",
            schema=disease.GAPS_SCHEMA,
        ),
        Step(
            "disease_series",
            GROUP,
            "Each disease and organ against the controls of the same series.",
            build=lambda task: task.write_table(
                disease.series_effects(task.read_table("disease_gaps"), blood.threshold_years)
            ),
            deps=("disease_gaps",),
            settings=lambda *_: blood.threshold_years,
            table="disease_series",
            schema=disease.SERIES_SCHEMA,
        ),
        Step(
            "disease_effects",
            GROUP,
            "Years of organ gap with each disease, within series and combined, with AUROC and PPV. "
            "The `pooled_` columns ignore series, as the paper does.",
            build=_effects,
            deps=("disease_gaps",),
            settings=lambda *_: blood.threshold_years,
            table="disease_effects",
            schema=disease.EFFECTS_SCHEMA,
            methods=(_MODEL_LABELLED,) if blood.archs4 and not blood.archs4_labels else (),
            shown=(
                Shown(
                    "Blood gaps in disease",
                    "Above zero, blood predicts an older organ in patients than in the controls of the "
                    "same series.",
                    figure_files="disease_effects.svg",
                    labels=("disease", "organ"),
                    columns=("effect_years", "q", "auroc", "beats_null", "n_cases", "n_controls"),
                    order=("p",),
                    axis="Cases minus controls (years)",
                    share=Sharing(("n_cases", "n_controls")),
                ),
                Shown(
                    "Size and certainty of disease effects",
                    "Each point is a disease and an organ: the further from zero, the larger the effect, "
                    "and the higher, the surer.",
                ),
            ),
            shows_donors=False,
        ),
    ]


def _archs4_version(blood: BloodSettings) -> list[int] | None:
    """Size and time, since hashing tens of gigabytes would hold up `histo status`."""
    stat = blood.archs4.stat() if blood.archs4 and blood.archs4.exists() else None
    return [stat.st_size, stat.st_mtime_ns] if stat else None


def _gap_settings(workspace: Workspace, blood: BloodSettings) -> list:
    files = [_archs4_version(blood), workspace.file_digest(blood.case_control_counts)]
    return [*files, blood.min_gene_coverage, blood.skip_organs]


def _manifest(task: Task) -> None:
    manifest, task.details["notes"] = disease_manifest(task.workspace.study.blood)
    task.write_table(manifest)


def _gaps(task: Task) -> None:
    models = [load_model(path) for path in task.workspace.files("blood_model", SUFFIX).values()]
    gaps, task.details["notes"] = disease_gaps(
        task.read_table("disease_samples"), models, task.workspace.study.blood
    )
    task.write_table(gaps)


def _effects(task: Task) -> None:
    effects = disease.disease_effects(
        task.read_table("disease_gaps"), task.workspace.study.blood.threshold_years
    )
    task.write_table(effects)
    task.details["notes"] = control_notes(effects)
    if len(effects):
        draw_heatmap(effects, task.output(".svg"))
        draw_volcano(effects, task.output(".volcano.svg"))
