import polib
import pytest

from tutti.jobs.data.settings import SetSettings
from tutti.jobs.errors import InputError

PAIRS = [("Good day, Tom", 'Guten "Tag"'), ("Yes; 1.50", "Ja\u2028schön")]

TMX = """<?xml version="1.0" encoding="{}"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx version="1.4"><header/><body>
<tu><tuv xml:lang="DE-de"><seg>Guten "Tag"</seg></tuv><tuv xml:lang="fr"><seg>Bonjour</seg></tuv>
  <tuv xml:lang="en-US"><note>polite</note><seg><bpt i="1">&lt;b&gt;</bpt>Good<ept i="1">&lt;/b&gt;</ept> day,
     <hi>Tom</hi></seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>Alone</seg></tuv></tu>
<tu><tuv lang="en"><seg>Yes; 1.50</seg></tuv><tuv lang="de"><seg>Ja\u2028schön</seg></tuv></tu></body></tmx>"""

PO = """msgid ""
msgstr "Language: de\\nContent-Type: text/plain; charset=UTF-8\\n"

msgctxt "greeting"
msgid "Good day,\\n"
"Tom"
msgstr "Guten \\"Tag\\""

#, fuzzy
msgid "Maybe"
msgstr "Kaum"

msgid "Untranslated"
msgstr ""

#~ msgid "Old"
#~ msgstr "Alt"

msgid "Yes; 1.50"
msgstr "Ja\u2028schön"
"""


@pytest.mark.parametrize("compression", ["", ".gz"])
@pytest.mark.parametrize(
    ("name", "content", "entry"),
    [
        ("a.tsv", 'Good day, Tom\tGuten "Tag"\n\nYes; 1.50\tJa\u2028schön\t\n', {}),
        ("a.txt", '1\tGuten "Tag"\tGood day, Tom\n2\tJa\u2028schön\tYes; 1.50', {"format": "tsv", "columns": [3, 2]}),
        ("a.tsv", 'English\tGerman\nGood day, Tom\tGuten "Tag"\nYes; 1.50\tJa\u2028schön', {"header": True}),
        ("a.tsv", 'Good day, Tom\t"Guten ""Tag"""\rYes; 1.50\tJa\u2028schön\r', {}),
        ("a.CSV", '\ufeffid,DE,en-GB\r\n1,"Guten ""Tag""","Good day,\r\nTom"\r\n,,\r\n2,Ja\u2028schön,Yes; 1.50', {}),
        ("a.csv", 'Export;\n\nsource;target\nGood day, Tom;"Guten ""Tag"""\n"Yes; 1.50";Ja\u2028schön', {}),
        ("a.csv", 'B, A\nGuten "Tag", "Good day, Tom"\nJa\u2028schön, Yes; 1.50', {"columns": ["a", "b"]}),
        (
            "a.jsonl",
            '{"translation": {"de": "Guten \\"Tag\\"", "en": "Good day,\\nTom"}, "id": 1}\n\n'
            '{"translation": {"en": "Yes; 1.50", "de": "Ja\u2028sch\\u00f6n"}}',
            {},
        ),
        ("a.tmx", TMX.format("UTF-8"), {}),
        ("a.tmx", TMX.format("UTF-16").encode("utf-16"), {}),
        ("a.po", "\ufeff" + PO.replace("\n", "\r\n"), {}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 9 else "",
)
def test_every_format_gives_the_same_pairs(read, name, content, entry, compression):
    assert read({name + compression: content}, **entry) == PAIRS


def test_a_compiled_catalogue_gives_its_plurals_and_can_be_read_backwards(read):
    catalogue = polib.POFile()
    catalogue.metadata = {"Language": "de", "Content-Type": "text/plain; charset=UTF-8"}
    catalogue.append(polib.POEntry(msgid="door", msgid_plural="doors", msgstr_plural={0: "Tür", 1: "Türen"}))
    assert read({"a.mo.gz": catalogue.to_binary()}) == [("door", "Tür"), ("doors", "Türen")]
    assert read({"a.mo": catalogue.to_binary()}, languages=("de", "en")) == [("Tür", "door"), ("Türen", "doors")]


def test_globs_pair_up_and_an_encoding_can_be_named(read):
    files = {"2.en": "b", "1.en": "a\n\n \n", "1.de": "ä".encode("cp1252"), "2.de": "ö".encode("cp1252")}
    assert read(files, source="*.en", target="*.de", encoding="cp1252") == [("a", "ä"), ("b", "ö")]


def test_a_set_has_several_references_and_keeps_its_blank_lines(read):
    files = {"s": "a\n\n", "r1": "b，\xa0c\nd\n", "r2": "e\n\n"}
    assert read(files, kind=SetSettings, source="s", target="r?") == [("a", "b，\xa0c", "e"), ("", "d", "")]
    assert read({"a.tsv": "a\tb\tc"}, kind=SetSettings, columns=[1, 2, 3]) == [("a", "b", "c")]


def test_quotes_in_a_published_corpus_are_text(read):
    assert read({"a.tsv": '"Yes"\t"Ja"\nno\tnein'}) == [('"Yes"', '"Ja"'), ("no", "nein")]
    assert read({"a.tsv": '"a ""b"""\t"c\nd\te"'}) == [('"a ""b"""', '"c'), ("d", 'e"')]


def test_monolingual_text_comes_from_any_format(read):
    files = {"a.txt": "x\ty", "a.jsonl": '{"id": 1, "text": "x"}', "a.tmx": TMX.format("UTF-8")}
    found = [read(files, languages=["fr"], monolingual=name) for name in files]
    assert found == [[("x\ty",)], [("x",)], [("Bonjour",)]]


def test_sides_of_unequal_length_are_refused_even_if_the_totals_agree(read):
    files = {"1.en": "a\n" * 12_000, "1.de": "a\n" * 4, "2.en": "a\n" * 4, "2.de": "a\n" * 12_000}
    with pytest.raises(InputError, match=r"1\.en has 12000 lines, .*1\.de has 4 lines"):
        read(files, source="*.en", target="*.de")


@pytest.mark.parametrize(
    ("name", "content", "entry", "message"),
    [
        ("a.tsv", "a\tb\nc\td\te\n", {}, "a.tsv:2: this row has 3 columns"),
        ("a.tsv", "a\tb\nc\n", {}, "a.tsv:2: this row has no column 2"),
        ("a.tsv", "a\tb\tc\n", {}, "a.tsv:1: choose `columns`"),
        ("a.tsv", "id\tde\n1\ta\n", {}, "a.tsv:1: choose `columns`"),
        ("a.tsv", "\n", {}, "a.tsv: there is no text"),
        ("a.csv", 'a,b\n"c\nd",e\n"f,g\nh,i\n', {}, "a.csv:4: not valid CSV"),
        ("a.csv", "a,b;c\nd;e,f\n", {}, "Set `delimiter`"),
        ("a.csv", "english,german\na,b", {"columns": ["english", "germna"]}, "a.csv:1: .*Did you mean 'german'"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "c"}', {}, "a.jsonl:2: this object has no key 'de'"),
        ("a.jsonl", '{"en": "a", "de": ["b"]}', {}, "a.jsonl:1: 'de' is not a string"),
        ("a.jsonl", '{"en": "a", "de": "\\ud83d"}', {}, "a.jsonl:1: .*surrogates"),
        ("a.jsonl", '{"x": "a", "y": "b"}', {}, "a.jsonl:1: choose `columns` among the keys x, y"),
        ("a.json", '[\n{"en": "a", "de": "b"}]', {}, "a.json:1: .*one JSON object a line"),
        ("a.tmx", "<tmx>\n<body><tu></body>", {}, "a.tmx:2: not well-formed"),
        ("a.tmx", '<tmx><tu><tuv lang="fr"><seg>a</seg></tuv></tu></tmx>', {}, "Its languages are fr"),
        ("a.po", 'msgid "a"\nnonsense\n', {}, "a.po:2: not a valid .po"),
        ("a.mo", "nonsense", {}, "a.mo: not a valid .mo"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(read, name, content, entry, message):
    with pytest.raises(InputError, match=message):
        read({name: content}, **entry)


def test_a_translation_memory_cannot_pull_in_another_file(read, tmp_path):
    (tmp_path / "private").write_text("private")
    memory = TMX.format("UTF-8").replace('SYSTEM "tmx14.dtd"', f'[<!ENTITY x SYSTEM "{tmp_path}/private">]')
    with pytest.raises(InputError, match="Entity 'x'"):
        read({"a.tmx": memory.replace("Tom", "&x;")})


def test_a_catalogue_in_a_third_language_is_refused(read):
    catalogue = 'msgid ""\nmsgstr "Language: {}\\n"\n\nmsgid "door"\nmsgstr "porte"\n'
    with pytest.raises(InputError, match="in fr_FR, not in en or de"):
        read({"a.po": catalogue.format("fr_FR")})
    assert read({"a.po": catalogue.format("")}) == [("door", "porte")]
