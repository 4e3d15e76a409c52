"""Blood models applied to people with and without a disease."""

from histo_assets.analyses.blood import disease
from histo_assets.analyses.blood.model import SUFFIX, load_model
from histo_assets.analyses.blood.settings import BloodSettings
from histo_assets.api.blood import MANIFEST_SCHEMA, control_notes, disease_gaps, disease_manifest
from histo_assets.reports.blood_disease import draw_heatmap, draw_volcano
from histo_assets.sources.archs4_labels import DEFAULT_LABELS
from histo_assets.steps.blood.models import GROUP
from histo_assets.steps.step import Step, Work
from histo_assets.steps.workspace import Workspace
from histo_assets.study import Study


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
            build=lambda work: work.write_table(
                disease.series_effects(work.read_table("disease_gaps"), blood.threshold_years)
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
        ),
    ]


def _archs4_version(blood: BloodSettings) -> list[int] | None:
    """Size and time, since hashing tens of gigabytes would hold up `histo status`."""
    stat = blood.archs4.stat() if blood.archs4 and blood.archs4.exists() else None
    return [stat.st_size, stat.st_mtime_ns] if stat else None


def _gap_settings(workspace: Workspace, blood: BloodSettings) -> list:
    files = [_archs4_version(blood), workspace.file_digest(blood.case_control_counts)]
    return [*files, blood.min_gene_coverage, blood.skip_organs]


def _manifest(work: Work) -> None:
    manifest, work.facts["notes"] = disease_manifest(work.workspace.study.blood)
    work.write_table(manifest)


def _gaps(work: Work) -> None:
    models = [load_model(path) for path in work.workspace.files("blood_model", SUFFIX).values()]
    gaps, work.facts["notes"] = disease_gaps(
        work.read_table("disease_samples"), models, work.workspace.study.blood
    )
    work.write_table(gaps)


def _effects(work: Work) -> None:
    effects = disease.disease_effects(
        work.read_table("disease_gaps"), work.workspace.study.blood.threshold_years
    )
    work.write_table(effects)
    work.facts["notes"] = control_notes(effects)
    if len(effects):
        draw_heatmap(effects, work.output(".svg"))
        draw_volcano(effects, work.output(".volcano.svg"))
