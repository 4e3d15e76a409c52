"""Where GTEx's open inputs are, and how to come by the others."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from histo_assets.errors import HistoError, first_few

if TYPE_CHECKING:
    from histo_assets.fetch.downloads import Downloader

SLIDE_TABLE_FILE, SLIDES_FOLDER = "GTEx Portal.csv", "slides"
_SLIDE_TABLE_URL = "https://gtexportal.org/api/v2/histology/image"
_SLIDE_URL = "https://brd.nci.nih.gov/brd/imagedownload/"
_GTEX = "https://storage.googleapis.com/adult-gtex"
_ANNOTATIONS = f"{_GTEX}/annotations/v8/metadata-files/GTEx_Analysis_v8_Annotations"
_PAGE_ROWS = 1000
_TIFF_STARTS = (b"II*\0", b"II+\0", b"MM\0*", b"MM\0+")
_COLUMNS = {
    "Tissue Sample ID": "histologyImageId",
    "Tissue": "tissueSiteDetail",
    "Subject ID": "subjectId",
    "Sex": "sex",
    "Age Bracket": "ageBracket",
    "Hardy Scale": "hardyScale",
    "Pathology Categories": "pathologyNotesCategories",
    "Pathology Notes": "pathologyNotes",
}


@dataclass(frozen=True)
class Input:
    about: str
    urls: tuple[str, ...] = ()


OPEN_INPUTS = {
    "slide-table": Input("GTEx's table of slides, for inputs.metadata"),
    "slides": Input("GTEx's slides of each --tissue, for inputs.slides; hundreds of MB each"),
    "annotations": Input(
        "GTEx's open phenotypes and sample attributes, for inputs.open_phenotypes and sample_attributes",
        (f"{_ANNOTATIONS}_SubjectPhenotypesDS.txt", f"{_ANNOTATIONS}_SampleAttributesDS.txt"),
    ),
    "counts": Input(
        "GTEx v8 gene read counts, for inputs.counts",
        (f"{_GTEX}/bulk-gex/v8/rna-seq/GTEx_Analysis_2017-06-05_v8_RNASeQCv1.1.9_gene_reads.gct.gz",),
    ),
    "methylation": Input(
        "eGTEx methylation betas from GEO, for inputs.methylation; about 6 GB",
        (
            "https://ftp.ncbi.nlm.nih.gov/geo/series/GSE213nnn/GSE213478/suppl/"
            "GSE213478_methylation_DNAm_noob_final_BMIQ_all_tissues_987.txt.gz",
        ),
    ),
    "gene-sets": Input(
        "MSigDB's Hallmark sets, under MSigDB's terms, and HUSI's ageing signatures, for analysis.gene_sets",
        (
            "https://data.broadinstitute.org/gsea-msigdb/msigdb/release/2023.1.Hs/h.all.v2023.1.Hs.symbols.gmt",
            "https://raw.githubusercontent.com/WJPina/HUSI/b46437b5ef/Data/gene_50signatures_merge.gmt",
        ),
    ),
}
BY_HAND = {
    "dbgap": "Exact ages and medical history are controlled. Apply for study phs000424 at "
    "https://dbgap.ncbi.nlm.nih.gov, download the subject phenotypes (pht002742) with their data_dict.xml, "
    "and set inputs.dbgap_phenotypes and dbgap_dictionary.",
    "telomeres": "Save the CSV from https://gtexportal.org/home/downloads/egtex/telomeres and set "
    "inputs.telomeres.",
}


def fetch_file(downloader: Downloader, url: str, folder: Path) -> tuple[Path, bool]:
    """The file, and whether it is new."""
    target = folder / url.rpartition("/")[2]
    return target, downloader.file(url, target, (b"\x1f\x8b",) if target.suffix == ".gz" else ())


def fetch_slide_table(downloader: Downloader, folder: Path) -> tuple[Path, bool]:
    """Every page of the histology API, in the layout of the Portal's own export."""
    import polars as pl

    from histo_assets.store.atomic import write_text

    if (target := folder / SLIDE_TABLE_FILE).exists():
        return target, False
    rows: dict[str, list] = {}
    try:
        for page in count():
            answer, before = (
                downloader.json(_SLIDE_TABLE_URL, {"page": page, "itemsPerPage": _PAGE_ROWS}),
                len(rows),
            )
            for image in answer["data"]:
                found = image.get("pathologyNotesCategories") or {}
                image["pathologyNotesCategories"] = ", ".join(
                    name for name, is_seen in found.items() if is_seen
                )
                rows[image["histologyImageId"]] = [image.get(field) for field in _COLUMNS.values()]
            if page + 1 >= answer["paging_info"]["numberOfPages"] or len(rows) == before:
                break
        expected = int(answer["paging_info"]["totalNumberOfItems"])
    except KeyError, TypeError, AttributeError, ValueError:
        raise HistoError(
            "The histology API answers in a new layout. Export the table from the GTEx Portal."
        ) from None
    if len(rows) != expected or not rows:
        raise HistoError(
            f"The histology API sent {len(rows):,} slides of {expected:,}. Run the command again."
        )
    table = pl.DataFrame(list(rows.values()), schema=dict.fromkeys(_COLUMNS, pl.String), orient="row")
    write_text(target, table.fill_null("").write_csv(quote_style="always"))
    return target, True


def choose_slides(table: Path, tissues: list[str], limit: int | None) -> list[str]:
    """The first `limit` slide ids of each tissue. An organ, or `all`, stands for its tissues."""
    from histo_assets.tables.metadata import read_metadata
    from histo_assets.tables.spelling import header_key, organ_of

    by_tissue = {
        of_tissue["tissue"][0]: of_tissue["slide_id"]
        for of_tissue in read_metadata(table, ["tissue"]).partition_by("tissue")
    }
    chosen: dict[str, None] = {}
    for wanted in tissues:
        found = [
            name for name in by_tissue if header_key(wanted) in map(header_key, ("all", name, organ_of(name)))
        ]
        if not found:
            raise HistoError(
                f"No tissue is called {wanted!r}. There are: {first_few(sorted(by_tissue), 60)}."
            )
        chosen |= dict.fromkeys(slide for name in found for slide in by_tissue[name].sort()[:limit])
    return list(chosen)


def fetch_slide(downloader: Downloader, slide_id: str, folder: Path) -> bool:
    from histo_assets.store.names import safe_key

    if safe_key(slide_id) != slide_id:
        raise HistoError("this id cannot be a file name.")
    return downloader.file(
        _SLIDE_URL + quote(slide_id), folder / SLIDES_FOLDER / f"{slide_id}.svs", _TIFF_STARTS
    )
