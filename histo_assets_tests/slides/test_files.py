from pathlib import Path

import pytest

from histo_assets.errors import HistoError
from histo_assets.slides.files import SlideFile, find_slides, slide_id_of, slides_for
from histo_assets.tables.metadata import read_metadata


@pytest.mark.parametrize(
    ("name", "slide_id"),
    [
        ("a.OME.TIFF", "a"),
        ("CMU-1-Small-Region.jpeg.tiff", "CMU-1-Small-Region.jpeg"),
        ("e\u0301 (1), b.svs", "é (1), b"),
        ("a.png", "a"),
    ],
)
def test_slide_ids(name, slide_id):
    assert slide_id_of(Path(name)) == slide_id


def test_find_slides(write, tmp_path):
    for name in ["s/b.SVS", "s/a/c.ndpi", "s/._b.svs", "s/.trash/d.svs", "s/notes.txt"]:
        write("", name)
    (tmp_path / "s/a/loop").symlink_to(tmp_path / "s")
    slides = find_slides([tmp_path / "s", tmp_path / "s/a/../b.SVS", tmp_path / "absent.png"], mpp=0.5)
    assert [(slide.slide_id, slide.mpp) for slide in slides] == [("c", 0.5), ("b", 0.5), ("absent", 0.5)]
    write("", "s/a/B.czi")
    with pytest.raises(HistoError, match=r"B\.czi and .*b\.SVS"):
        find_slides([tmp_path / "s"])


def test_slides_for(write, tmp_path):
    names = ["s/ab.svs", "s/x/1.svs", "t/2.svs", "s/x/e\u0301.svs", "s/extra.svs"]
    ab, one, two, accent, extra = (write("", name) for name in names)
    rows = "AB,,0.25\none,x\\1.svs,\ntwo,2.svs,\nthree,D:\\scans\\é.svs,\nwanting,gone.svs,\nzero,,\n"
    table = write("slide_id,path,mpp\n" + rows, "t/table.csv")
    assert slides_for(read_metadata(table, []), table, tmp_path / "s") == [
        SlideFile("AB", ab, 0.25),
        SlideFile("extra", extra),
        SlideFile("one", one),
        SlideFile("three", accent),
        SlideFile("two", two),
        SlideFile("wanting", tmp_path / "s/gone.svs"),
    ]


def test_slides_for_faults(write, tmp_path):
    write("", "1.svs")
    table = write("slide_id,path\na,1.svs\nb,./1.svs\n")
    with pytest.raises(HistoError, match="to two slides"):
        slides_for(read_metadata(table, []), table, None)
    with pytest.raises(HistoError, match="does not exist"):
        slides_for(read_metadata(table, []), table, tmp_path / "absent")


def test_a_slide_of_several_files_knows_its_companions(tmp_path):
    (tmp_path / "a [1]").mkdir()
    names = ["a [1].mrxs", "a [1]/Data0.dat", "b.vms", "b.jpg", "b_map.jpg", "b(1,0).jpg", "b2.jpg", "c.svs"]
    for name in names:
        (tmp_path / name).touch()
    found = {slide.slide_id: {p.name for p in slide.companions()} for slide in find_slides([tmp_path])}
    assert found == {"a [1]": {"Data0.dat"}, "b": {"b.jpg", "b_map.jpg", "b(1,0).jpg"}, "c": set()}
