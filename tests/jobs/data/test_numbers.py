from decimal import Decimal

import pytest
from babel.numbers import format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from tutti.jobs.data.numbers import numbers

PROPERTY = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.mark.parametrize(
    ("language", "text", "values"),
    [
        ("en", "2.5 l, 25 l and 2.50 l", "2.5 25 2.5"),
        ("en", "1,250 or 1.250 or 0,250.", "1250 1.25 0.25"),
        ("de", "1,250 oder 1.250 oder 20 000 oder 20\u202f000,5", "1.25 1250 20000 20000.5"),
        (None, "1,250 or 1.250 or 1,25", "1250 1250 1.25"),
        ("tlh", "1,250", "1250"),
        ("de", "Am 24.12.2021 um 18:05, Seiten 3-4, bei -7 Grad", "24 12 2021 18 5 3 4 -7"),
        ("en", "In 2021 300 came to rooms 1,2,3", "2021 300 1 2 3"),
        ("hi", "१२,३४,५६७.५ और 2 लाख", "1234567.5 200000"),
        ("fa", "۱٬۵۰۰٫۵", "1500.5"),
        ("en", "2.5 million, 3 M, 4 millionaires", "2500000 3 4"),
        ("de", "2,5 Millionen, 3 Mio. und 1 Milliarde", "2500000 3000000 1000000000"),
        ("zh", "有250万人，３个", "2500000 3"),
        ("ja", "1億2000万5000円", "120005000"),
        ("en", "none", ""),
    ],
)
def test_values(language, text, values):
    assert numbers(text, language) == list(map(Decimal, values.split()))


def test_scales_can_be_left_alone():
    assert numbers("2,5 Millionen", "de", scales=False) == [Decimal("2.5")]


@PROPERTY
@given(
    st.decimals(0, 10**12, places=3),
    st.sampled_from(["en", "de", "fr", "es", "es-MX", "pt-BR", "ru", "hi", "ar-EG", "fa", "zh", "pl"]),
)
def test_what_cldr_writes_is_read_back(value, language):
    written = format_decimal(value, locale=language.replace("-", "_"), numbering_system="default")
    assert numbers(f"({written})", language) == [value]


def test_swiss_apostrophes_group_digits():
    """Babel 2.19 misplaces them when it writes a large number, so the property above leaves de-CH out."""
    assert numbers("1’000’000’000.5 und 12'500", "de-CH") == [Decimal("1000000000.5"), 12_500]


@PROPERTY
@given(st.text("019٣., -'٫万", max_size=20))
def test_any_digits_give_a_number(text):
    assert bool(numbers(text, "zh")) == any(map(str.isdecimal, text))
