import pytest

from tutti.jobs.shipping.numerals import Numbers


@pytest.mark.parametrize(
    ("language", "source", "translation", "lost"),
    [
        ("de", "128 of 1,250.5", "1.250,5 und 128", []),
        ("de", "128 of 1,250", "12 von 1,250", ["128", "1,250"]),
        ("de", "3 dogs, 1 cat and the 2nd bird", "drei Hunde, eine Katze und der zweite Vogel", []),
        ("de", "3 dogs and 3 cats", "3 Hunde und Katzen", ["3"]),
        ("de", "On 2021-03-05 at 18:30", "Am 5.3.2021 um 18.30", []),
        ("de", "MP3 or x86", "Ton", []),
        ("zh", "2.5 million in 2 days", "两天250万", []),
        ("zh", "2.5 million", "2.5万", ["2.5"]),
        ("ja", "35,000 yen", "3万5000円", []),
        ("fa", "45 days", "۴۵ روز", []),
    ],
)
def test_which_values_are_lost(language, source, translation, lost):
    assert [each.text for each in Numbers("en", language).compare(source, translation)[0]] == lost


def test_a_month_may_be_named():
    assert Numbers("zh", "en").compare("5月3日", "May 3") == ([], [])


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("de", "10,000 or 1,234.50 in 2024", "10.000 or 1.234,50 in 2024"),
        ("de", "1.5 mg, 2.25%, $3.10, 4.5 GB", "1,5 mg, 2,25%, $3,10, 4,5 GB"),
        ("de", "Python 3.11 in section 2.1 of 1.2.3 at 192.168.100.200", None),
        ("fr", "12,500", "12\u202f500"),
        ("hi", "1,250,000", "12,50,000"),
    ],
)
def test_quantities_are_respelt_and_versions_are_not(language, text, expected):
    assert Numbers("en", language).respelt(text, text) == (expected or text)
