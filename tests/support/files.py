"""Small files in the formats that users bring."""

import io
import tarfile
import zipfile

WMT = """<?xml version="1.0" encoding="utf-8"?>
<dataset id="made-up"><collection id="general">
<doc id="harbour" origlang="en" domain="news">
  <src lang="en"><p>
    <seg id="1">The ferry leaves at nine.</seg><seg id="2">Fish &amp; chips are sold out.</seg></p></src>
  <ref lang="de" translator="A"><p>
    <seg id="1">Die Fähre legt um neun ab.</seg><seg id="2">Fisch &amp; Pommes sind aus.</seg></p></ref>
  <ref lang="de" translator="B"><p>
    <seg id="2">Es gibt keinen Fisch mehr.</seg><seg id="1">Sie fährt um 9.</seg></p></ref>
  <hyp lang="de" system="good"><p>
    <seg id="1">Die Fähre legt um neun ab.</seg><seg id="2">Fisch &amp; Pommes sind aus.</seg></p></hyp>
  <hyp lang="de" system="poor"><p><seg id="1">Boot</seg><seg id="2">Nichts</seg></p></hyp>
</doc>
<doc id="probe" origlang="en" testsuite="idioms">
  <src lang="en"><p><seg id="1">Break a leg.</seg></p></src>
  <hyp lang="de" system="good"><p><seg id="1">Viel Glück.</seg></p></hyp>
  <hyp lang="de" system="poor"><p><seg id="1">Bein</seg></p></hyp>
</doc>
<doc id="chat" origlang="en" domain="social">
  <src lang="en"><p><seg id="1">See you on the pier.</seg></p></src>
  <ref lang="de" translator="A"><p><seg id="1">Wir sehen uns am Steg.</seg></p></ref>
  <hyp lang="de" system="good"><p><seg id="1">Wir sehen uns am Steg.</seg></p></hyp>
  <hyp lang="de" system="poor"><p><seg id="1">Tschüss</seg></p></hyp>
</doc>
</collection></dataset>"""
SOURCE = ["The ferry leaves at nine.", "Fish & chips are sold out.", "See you on the pier."]
REFERENCE_A = ["Die Fähre legt um neun ab.", "Fisch & Pommes sind aus.", "Wir sehen uns am Steg."]
REFERENCE_B = ["Sie fährt um 9.", "Es gibt keinen Fisch mehr.", ""]


def sgm(kind, **documents):
    """With a bare &, as real ones have."""
    docs = (
        f'<DOC sysid="x" docid="{name}" genre=news>\n'
        + "".join(f'<seg id="{number}"> {line} </seg>\n' for number, line in enumerate(lines, 1))
        + "</DOC>\n"
        for name, lines in documents.items()
    )
    return f'<{kind}set setid="made-up" srclang="any">\n{"".join(docs)}</{kind}set>\n'


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(members, compression=""):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content.encode())
            archive.addfile(info, io.BytesIO(content.encode()))
    return data.getvalue()


def workbook(**sheets):
    import openpyxl

    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def parquet(rows):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(rows), data := io.BytesIO())
    return data.getvalue()
