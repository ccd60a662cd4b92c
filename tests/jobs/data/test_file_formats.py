import csv
import datetime
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.files import REFERENCE_A, REFERENCE_B, SOURCE, WMT, parquet, sgm, tarred, workbook, zipped
from tutti.jobs.data.formats.request import Request, one_line
from tutti.jobs.data.formats.tables import read_tsv
from tutti.jobs.data.reading import read_set
from tutti.jobs.data.segments import read_segments
from tutti.jobs.data.settings import SetSettings
from tutti.jobs.errors import InputError
from tutti.jobs.work import Work

PAIRS = [("Open the door", "Öffne die Tür"), ("Thanks & bye", "Danke & tschüss")]
ENGLISH, GERMAN = ("\n".join(side) + "\n" for side in zip(*PAIRS, strict=True))
OPUS = {"README": "About", "Talk.de-en.en": ENGLISH, "Talk.de-en.de": GERMAN, "__MACOSX/._Talk.de-en.de": "x"}

XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file original="menu" source-language="en-GB" target-language="de-DE"><body><group>
<trans-unit id="1"><source>Open <g id="1">the</g> <ph id="2">&lt;b&gt;</ph>door</source><target>Öffne die Tür</target>
  <alt-trans><source>Open a door</source><target>Tor auf</target></alt-trans><note>A button</note></trans-unit>
<trans-unit id="2" translate="no"><source>ACME</source><target>ACME</target></trans-unit>
<trans-unit id="3"><source>Later</source><target state="needs-translation">Later</target></trans-unit>
<trans-unit id="4"><source>Thanks &amp; bye. Go.</source>
  <seg-source><mrk mtype="seg" mid="1">Thanks &amp; bye</mrk><mrk mtype="seg" mid="2">Go.</mrk></seg-source>
  <target><mrk mtype="seg" mid="1">Danke &amp; tschüss</mrk></target></trans-unit></group></body></file>
<file original="menu" source-language="en" target-language="fr"><body>
<trans-unit id="1"><source>Yes</source><target>Oui</target></trans-unit></body></file></xliff>"""
XLIFF_2 = """<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="de" trgLang="en"><file id="f">
<unit id="1"><originalData><data id="d">&lt;b&gt;</data></originalData>
<segment><source>Öffne <pc id="1">die</pc> Tür<ph id="2"/></source><target>Open the door</target></segment>
<ignorable><source> </source></ignorable>
<segment state="initial"><source>Noch nicht</source><target>Noch nicht</target></segment>
<segment><source>Danke &amp; tschüss</source><target>Thanks &amp; bye</target></segment></unit></file></xliff>"""

FILES = {
    "hub.parquet": lambda: parquet([{"id": 1, "translation": {"de": de, "en": en}} for en, de in PAIRS]),
    "flat.parquet.gz": lambda: parquet([{"target": de, "source": en} for en, de in PAIRS]),
    "a.xlsx": lambda: workbook(Notes=[["Read me"]], Text=[["Glossary"], [], [None, "German", "English"], *ROWS]),
    "a.xlf": lambda: XLIFF_1,
    "xliff.xml": lambda: XLIFF_2.encode("utf-16"),
    "opus.zip": lambda: zipped(OPUS),
    "opus.tgz": lambda: tarred(OPUS, "gz"),
}
ROWS = [[None, de, en] for en, de in PAIRS]


@pytest.mark.parametrize("name", FILES)
def test_each_format_serves_as_a_corpus_as_a_set_and_as_one_language(read, name):
    files = {name: FILES[name]()}
    assert read(files) == read(files, kind=SetSettings) == PAIRS
    if name not in ("flat.parquet.gz", "a.xlsx"):
        assert read(files, ["de"], monolingual=name) == [(de,) for _, de in PAIRS]
        assert read(files, ["de", "en"]) == [pair[::-1] for pair in PAIRS]


def test_members_columns_and_sheets_can_be_named(read):
    tar = tarred(
        {"./t/1.en": "Open the door", "./t/1.de": "Öffne die Tür", "t/2.de": PAIRS[1][1], "t/2.en": PAIRS[1][0]}
    )
    assert read({"a.tar": tar}, source="a.tar/t/*.en", target="a.tar/**/*.de") == PAIRS
    inner = zipped({"x/a.xlsx": workbook(One=[["x", "y"]], Two=[["p", "q"], *PAIRS])})
    assert read({"a.zip": inner}, file="a.zip/x/a.xlsx#Two", header=True) == PAIRS
    assert read({}, source="a.zip/x/a.xlsx#Two!p", target="a.zip/x/a.xlsx#Two!q") == PAIRS


@pytest.mark.parametrize(
    "header",
    [
        "German\tEnglish",
        "Deutsch\tEnglisch",
        "allemand\tanglais",
        "德语\t英语",
        "text_de\ttext_en",
        "Target\tSource text",
    ],
)
def test_a_header_names_the_sides_in_any_language(read, header):
    assert read({"a.tsv": "\n".join([header, *(f"{de}\t{en}" for en, de in PAIRS)])}) == PAIRS


def test_a_first_pair_that_speaks_of_languages_is_no_header(read):
    rows = [("English is easy.", "Englisch ist leicht."), *PAIRS]
    assert read({"a.tsv": "\n".join(map("\t".join, rows))}) == rows


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(*[st.from_regex(r'x[y ,"\n]{0,6}z', fullmatch=True)] * 2), min_size=1, max_size=4))
def test_a_tsv_file_from_a_spreadsheet_gives_what_it_showed(tmp_path_factory, rows):
    csv.writer(saved := io.StringIO(), dialect="excel-tab").writerows([("en", "de"), *rows])
    (path := tmp_path_factory.getbasetemp() / "saved.tsv").write_text(saved.getvalue())
    found = read_tsv(path, Request(("source", "target"), ("en", "de")))
    assert [list(map(one_line, row)) for row in found] == [list(map(one_line, row)) for row in rows]


@pytest.mark.parametrize("head", ["reference\n", "sep=;\nreference\n", ""])
def test_the_commas_and_semicolons_of_a_lone_column_are_text(read, head):
    files = {"a": "1\n2\n3\n4", "b.csv": f'{head}Ja, gern\n"Sag ""ja"""\nund so;\nweiter\n'}
    if head.startswith("sep"):
        files["b.csv"] = files["b.csv"].replace("und so;", '"und so;"')
    assert [de for _, de in read(files, source="a", target="b.csv")] == ["Ja, gern", 'Sag "ja"', "und so;", "weiter"]


def test_a_workbook_gives_numbers_as_shown(read):
    assert read({"a.xlsx": workbook(S=[["en", "de"], [2024, 1.5], [True, "WAHR"]])}) == [
        ("2024", "1.5"),
        ("TRUE", "WAHR"),
    ]


def test_a_wmt_set_has_its_references_and_documents_but_not_its_test_suites(read, tmp_path):
    expected = list(zip(SOURCE, REFERENCE_A, REFERENCE_B, strict=True))
    assert read({"a.xml": WMT}, kind=SetSettings) == expected
    assert read({}, kind=SetSettings, source="a.xml", target="a.xml") == expected
    assert read({}, kind=SetSettings, file="a.xml#B") == [(en, b) for en, _, b in expected[:2]]
    assert read({}, ["de", "en"], SetSettings, file="a.xml#A") == list(zip(REFERENCE_A, SOURCE, strict=True))
    assert read({}, file="a.xml") == list(zip(SOURCE, REFERENCE_A, strict=True))
    assert len(read({}, kind=SetSettings, source="a.xml")) == 4
    text = SetSettings(file=tmp_path / "a.xml").resolved()
    read_set(Work(tmp_path), parts=(text,), languages={"source": "en", "target": "de"})
    assert read_segments(tmp_path) == [("harbour", "news", "1"), ("harbour", "news", "2"), ("chat", "social", "1")]


def test_a_table_keeps_its_documents_and_domains(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"domain": "law", "document_id": 7, "source": "a", "target": "b"}')
    text = SetSettings(file=tmp_path / "a.jsonl").resolved()
    read_set(Work(tmp_path), parts=(text,), languages={"source": "en", "target": "de"})
    assert read_segments(tmp_path) == [("7", "law", "")]
    assert [path.name for path in tmp_path.glob("reference*")] == ["reference0.txt"]


def test_sgm_files_line_up_by_their_ids(read):
    files = {
        "s.sgm": sgm("src", a=[PAIRS[0][0]], b=[PAIRS[1][0]]),
        "r.sgm": sgm("ref", b=[PAIRS[1][1]], a=[PAIRS[0][1]]),
    }
    assert read(files, kind=SetSettings, source="s.sgm", target="r.sgm") == PAIRS
    assert read({"r.de": GERMAN}, source="s.sgm", target="r.de") == PAIRS
    with pytest.raises(InputError, match="lacks segment 1 of the document 'b'"):
        read({"r.sgm": sgm("ref", a=["x"])}, kind=SetSettings, source="s.sgm", target="r.sgm")


@pytest.mark.parametrize("ending", ["csv", "tsv", "json", "mo", "po", "xml"])
def test_plain_lines_stay_lines_whatever_their_name(read, ending):
    assert read({f"a.{ending}": ENGLISH, "b": GERMAN}, source=f"a.{ending}", target="b") == PAIRS


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16le", "utf-16be", "utf-32"])
@pytest.mark.parametrize("named", ["utf-8", "cp1252"])
def test_a_wide_encoding_is_refused_with_advice_that_works(read, encoding, named):
    files = {"a": GERMAN.encode(encoding)}
    with pytest.raises(InputError, match=f"`encoding: {encoding}`"):
        read(files, ["de"], monolingual="a", encoding=named)
    assert read(files, ["de"], monolingual="a", encoding=encoding) == [(de,) for _, de in PAIRS]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", lambda: "one\ntw\0o\n", "a:2: there are NUL"),
        ("a", lambda: "one two t\0\nfour five\n", "a:1: there are NUL characters in the text. Remove"),
        ("a", lambda: WMT, "a:1: this is markup"),
        ("a", lambda: tarred(OPUS, "gz"), "not text but a tar archive"),
        ("a", lambda: zipped(OPUS), "not text but a zip archive"),
        ("a.tar.xz", lambda: tarred({"x": "", "y": ""}, "xz"), "Name a member.* x, y"),
        ("a.zip/talk.de-en.de", lambda: zipped(OPUS), "Did you mean 'Talk.de-en.de'"),
        ("a.tgz/Talk.de-en.de", lambda: tarred(OPUS, "gz")[:-9], "cannot be read"),
        ("a.xml", lambda: "<html><p>Hallo</p></html>", "no <doc>"),
        ("a.xml#C", lambda: WMT, "no system or translator 'C'"),
        ("a.sgm", lambda: sgm("ref", a=["x", "y"])[:-24], "cut short"),
        ("a.xlf", lambda: XLIFF_1.replace("de-DE", "it"), "en-GB to it"),
        ("a.parquet", lambda: "de\nHallo", "not a valid Parquet"),
        ("a.parquet", lambda: parquet([{"de": 1}]), "row 1, 'de' is not a string"),
        ("a.xlsx", lambda: "de\nHallo", "cannot be read"),
        ("a.xlsx", lambda: workbook(S=[["de"], ["x"], ["=A2"]]), "A3 holds a formula"),
        ("a.xlsx", lambda: workbook(S=[["de"], [datetime.date(2020, 3, 1)]]), "A2 holds a date"),
        ("a.xlsx", lambda: workbook(A=[["de"], ["x"]], B=[["de"], ["y"]]), "choose a sheet"),
    ],
)
def test_what_is_not_the_text_that_was_meant_is_refused(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read({name.split("/")[0].split("#")[0]: content()}, ["de"], monolingual=name)
