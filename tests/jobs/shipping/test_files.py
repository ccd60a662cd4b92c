import shutil
import subprocess
from pathlib import Path

import polib
import pytest

from tutti.jobs.errors import InputError
from tutti.jobs.shipping.po import fill_po
from tutti.jobs.shipping.xliff import fill_xliff

HEADER = r"""# A comment.
msgid ""
msgstr ""
"Language: de\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

"""
DONE = """#, fuzzy
msgid "a line that is "
  "oddly wrapped"
msgstr   "schön"

#~ msgid "gone"
#~ msgstr ""

"""
OPEN = r"""#: app.py:3
#| msgid "older"
msgctxt "menu"
msgid "say \"hi\"\n"
"now"
msgstr ""

#, python-format
msgid "one cat"
msgid_plural "%(n)d cats"
msgstr[0] ""
msgstr[1] ""
"""
FILLED = r"""#: app.py:3
#, fuzzy
#| msgid "older"
msgctxt "menu"
msgid "say \"hi\"\n"
"now"
msgstr ""
"säy \"hi\"\n"
"now"

#, fuzzy, python-format
msgid "one cat"
msgid_plural "%(n)d cats"
msgstr[0] "one cät"
msgstr[1] "%(n)d cäts"
"""


def fill(filler, data, target="de", letter="ä"):
    return filler(data, Path("file"), lambda texts: [text.replace("a", letter) for text in texts], ("en", target))


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("UTF-8", "ISO-8859-1").rstrip().encode("latin-1"),
    ],
)
def test_only_the_open_entries_of_a_catalogue_change(save):
    assert fill(fill_po, save(HEADER + DONE + OPEN)) == (save(HEADER + DONE + FILLED), 2, 0)
    assert fill(fill_po, save(HEADER + DONE + FILLED)) == (save(HEADER + DONE + FILLED), 0, 0)


def test_a_charset_that_cannot_hold_the_translations_becomes_utf8():
    data = fill(fill_po, (HEADER + DONE + OPEN).replace("UTF-8", "ISO-8859-1").encode("latin-1"), letter="ą").data
    assert data.decode() == HEADER + DONE + FILLED.replace("ä", "ą")


@pytest.mark.parametrize(
    ("language", "forms"), [("de", ["one cät", "%(n)d cäts"]), ("ru", ["%(n)d cäts"] * 3), ("zh-CN", ["%(n)d cäts"])]
)
@pytest.mark.parametrize("header", ["", 'msgid ""\nmsgstr "Content-Type: text/plain; charset=CHARSET\\n"\n\n'])
def test_a_template_gets_its_languages_plural_forms(language, forms, header, tmp_path):
    (path := tmp_path / "filled.po").write_bytes(fill(fill_po, (header + OPEN).encode(), language).data)
    assert list(polib.pofile(str(path))[1].msgstr_plural.values()) == forms
    if shutil.which("msgfmt"):
        subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "mo", path], check=True)


OLD = """<?xml version="1.0" encoding="UTF-8"?>
<!-- kept -->
<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">
 <file source-language="en-US" target-language="de" original="app"><body>
  <trans-unit id="1">
   <source>a <g id="1">b &lt;a&gt;</g><x id="2"/><bpt id="3">&lt;a&gt;</bpt>a<ept id="3">&lt;/a&gt;</ept></source>%s
   <note><![CDATA[a & b]]></note>
  </trans-unit>
  <trans-unit id="2"><source>a</source><target state="new">mine</target></trans-unit>
  <trans-unit id="3" translate="no"><source>a</source></trans-unit>
  <trans-unit id="4"><source>a</source>%s</trans-unit>
 </body></file>
</xliff>
"""
TARGET = '<target state="needs-review-translation" state-qualifier="mt-suggestion">%s</target>'
INLINE = 'ä <g id="1">b &lt;ä&gt;</g><x id="2"/><bpt id="3">&lt;a&gt;</bpt>ä<ept id="3">&lt;/a&gt;</ept>'
NEW = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"%s><file id="f"><unit id="1">
<segment%s><source><pc id="1">a</pc> <ph id="2"/><mrk id="m" translate="no">a</mrk></source>%s</segment>
<ignorable><source> </source></ignorable></unit></file></xliff>"""


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: text.replace("\n", "\r\n").replace("UTF-8", "UTF-16").encode("utf-16")]
)
def test_xliff_1(save):
    before = OLD % ("", '<target state="needs-translation">a</target>')
    assert fill(fill_xliff, save(before)) == (save(OLD % ("\n   " + TARGET % INLINE, TARGET % "ä")), 2, 0)


def test_xliff_2():
    target = '<target><pc id="1">ä</pc> <ph id="2"/><mrk id="m" translate="no">a</mrk></target>'
    expected = NEW % (' trgLang="de"', ' state="translated" subState="tutti:machine"', target)
    assert fill(fill_xliff, (NEW % ("", "", "")).encode()).data.decode() == expected


def test_a_segment_whose_tags_are_lost_is_left():
    data = (NEW % ("", "", "")).encode()
    assert fill_xliff(data, Path("file"), lambda texts: ["ä"], ("en", "de")) == (data, 0, 1)


@pytest.mark.parametrize(
    ("filler", "data", "message"),
    [
        (
            fill_po,
            (HEADER + OPEN).replace(": de", ": fr").encode(),
            "translations are in fr, but the system's are in de",
        ),
        (fill_po, (HEADER + 'msgid "a"\n').encode(), "file:8: not a valid .po"),
        (fill_po, (HEADER + DONE).encode("latin-1"), "not UTF-8"),
        (fill_xliff, (OLD % ("", "")).replace("en-US", "ja").encode(), "sources are in ja"),
        (fill_xliff, b"<xliff><file>", "not well-formed"),
        (fill_po, (HEADER + OPEN).replace("\n", "\r").encode(), "carriage return"),
        (fill_xliff, b"<html/>", "not an XLIFF"),
    ],
)
def test_bad_files(filler, data, message):
    with pytest.raises(InputError, match=message):
        fill(filler, data)
