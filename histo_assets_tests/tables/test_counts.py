import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from histo_assets.errors import HistoError
from histo_assets.tables import count_files
from histo_assets.tables.counts import Counts, log_cpm, read_counts
from histo_assets.tables.samples import WHOLE_BLOOD, read_samples

A, B, C = "ENSG00000000001", "ENSG00000000002", "ENSG00000000003"
GCT = (
    f"#1.2\n3\t2\nName\tDescription\ts1\ts2\n{A}.4\tACTB\t1\t2\n{B}.1\tHBB\t30\t40\n{C}.1_PAR_Y\tACTB\t4\t5\n"
)
LAYOUTS = {
    "gct": GCT,
    "gct with windows lines": "\ufeff" + GCT.replace("\n", "\r\n"),
    "gct 1.3": f"#1.3\n2\t2\t3\t1\nid\tName\tDescription\tnote\ts1\ts2\nsite\tna\tna\tna\tx\ty\n"
    f"0\t{A}\tACTB\ta\t5\t7\n1\t{B}\tHBB\tb\t30\t40\n",
    "pandas": ",s1,s2\nACTB,5.0,7.0\nHBB,30,40\n",
    "r": '"s1"\t"s2"\n"ACTB"\t5\t7\n"HBB"\t30\t40\n',
    "semicolons": "Gene;s1;s2\nACTB;5;7\nHBB;30;40\n__no_feature;9;9\n",
    "featureCounts": "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\ts1\ts2\n"
    "ACTB\tchr7\t1\t9\t+\t9\t5\t7\nHBB\tchr11\t1\t9\t-\t9\t30\t40\n",
    "joined names": f"gene,s1,s2\n{A}.2|ACTB,5,7\n{B}.1|HBB,30,40\n",
    "samples in rows": "sample,ACTB,HBB\ns1,5,30\ns2,7,40\n",
}


@pytest.fixture(params=[0, 2**30], ids=["streamed", "whole"])
def write(request, tmp_path, monkeypatch):
    monkeypatch.setattr(count_files, "STREAM_FROM_BYTES", request.param)

    def write(text, pack=bytes):
        (path := tmp_path / "counts").write_bytes(pack(text.encode()))
        return path

    return write


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_counts(write, layout, pack):
    path = write(LAYOUTS[layout], pack)
    counts = read_counts(path)
    assert (counts.samples, counts.genes) == (["s1", "s2"], ["ACTB", "HBB"])
    assert counts.values.tolist() == [[5, 30], [7, 40]]
    assert read_counts(path, ["s2", "absent"]).values.tolist() == [[7, 40]]
    assert read_counts(path, []).values.shape == (0, 2)


def test_ensembl_ids_lose_their_versions(write):
    assert read_counts(write(GCT)).ensembl_ids == [[A, C], [B]]
    assert read_counts(write(f"id,s\n{A}.1,1\n{A}.1_PAR_Y,2\n{B},3\n")).genes == [A, B]


@pytest.mark.parametrize("sparse", [False, True])
def test_h5ad_prefers_the_counts_layer(tmp_path, sparse):
    import anndata
    from scipy.sparse import csr_matrix

    raw = np.array([[5, 30], [7, 40], [1, 0]])
    anndata.AnnData(
        np.log1p(raw),
        obs=pd.DataFrame(index=["s1", "s2", "s3"]),
        var=pd.DataFrame({"gene_ids": [A, B]}, index=["ACTB", "HBB"]),
        layers={"counts": csr_matrix(raw) if sparse else raw},
    ).write_h5ad(tmp_path / "c.h5ad")
    counts = read_counts(tmp_path / "c.h5ad", ["s3", "s1"])
    assert (counts.samples, counts.genes, counts.ensembl_ids) == (["s1", "s3"], ["ACTB", "HBB"], [[A], [B]])
    assert counts.values.tolist() == [[5, 30], [1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,s1\nACTB,1.5\nHBB,2\n", "sample s1, gene ACTB: not a count"),
        ("gene,s1\nACTB,1\nHBB,-2\n", "gene HBB: not a count"),
        ("gene,s1,s2\nACTB,1,\nHBB,2,3\n", "sample s2, gene ACTB"),
        ("gene,s1,s1\nACTB,1,2\n", "several samples named s1"),
        ("gene,s1\n60,1\n3043,2\n", "no genes by symbol"),
        (f"{A}\t1\n{B}\t2\n", "no header row"),
        (GCT[:-5], "incomplete"),
    ],
)
def test_bad_files_are_refused(write, text, message):
    with pytest.raises(HistoError, match=message):
        read_counts(write(text))


def test_a_cut_gzip_file_is_refused(write):
    with pytest.raises(HistoError, match="gzip"):
        read_counts(write(GCT, lambda text: gzip.compress(text)[:-12]))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("ABC"), st.integers(1, 1000)), min_size=1, max_size=9))
def test_summing_keeps_every_read_and_cpm_ignores_depth(rows):
    genes, reads = zip(*rows, strict=True)
    values = np.array([reads], np.float32) * np.float32([[1], [8]])
    counts = Counts(["a", "b"], list(genes), [[]] * len(genes), values).summed()
    expected = [sum(n for name, n in rows if name == gene) for gene in counts.genes]
    assert counts.values[0].tolist() == expected
    assert np.allclose(log_cpm(counts.values), np.log1p(1e6 * np.array(expected) / sum(reads)))


def test_real_gtex_blood(shared_data):
    folder = shared_data / "gtex"
    tissues = set(pl.read_csv(folder / "GTEx Portal.csv")["Tissue"])
    samples = read_samples(folder / "GTEx_Analysis_v8_RNAseq_samples.txt", tissues)
    assert tissues <= set(samples["tissue"])
    blood = samples.filter(tissue=WHOLE_BLOOD)["sample_id"]
    path = next(folder.glob("*.gct.gz"))
    counts = read_counts(path, blood)
    assert counts.values.shape == (755, 59)
    reference = pd.read_csv(path, sep="\t", skiprows=2, usecols=counts.samples[:9])
    assert (counts.values[:9] == reference.to_numpy().T).all()


def test_sample_attributes_give_the_detailed_tissue_and_the_donor(tmp_path):
    (path := tmp_path / "s.txt").write_text(
        "SAMPID\tSMTS\tSMTSD\nGTEX-A1-0005-SM-1\tBlood\tWhole Blood\n"
        "GTEX-A1-0003-SM-2\tBlood\tCells - EBV-transformed lymphocytes\nGTEX-B2-0011-R10a-SM-3\tBrain\t\n"
    )
    assert read_samples(path).select("donor_id", "tissue").rows() == [
        ("GTEX-A1", WHOLE_BLOOD),
        ("GTEX-A1", "Cells - EBV-transformed lymphocytes"),
    ]
    path.write_text("sample,tissue\nx-1,Lung\n")
    with pytest.raises(HistoError, match="no column for donor_id"):
        read_samples(path)
