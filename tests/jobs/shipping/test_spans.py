import pytest

from tutti.jobs.shipping.counts import count_broken
from tutti.jobs.shipping.spans import Finder, broken_kinds

SPANS = {
    "placeholder": [
        *["%s", "%d", "%%", "%-8.2f", "%2$s", "%lld", "%@", "%1", "%(user_id)05d", "%<n>d", "%{n}", "%Y"],
        *["{}", "{0}", "{a.b[0]!r:>8}", "{{ user.name }}", "{% if x %}", "${HOME}", "$PATH", "$(CC)", "<%= n %>"],
        "{n, plural, one {# cat} other {# cats}}",
    ],
    "tag": ["<b>", "</b>", "<br/>", '<a href="%(url)s" title="a > b">', "<0>", "<!-- a. B -->", "&nbsp;", "&#x2192;"],
    "link": [
        "https://example.org/a_(b)?c=1&d=%20#e",
        "www.example.org",
        "https://zh.example.org/wiki/猫",
        "a.b+c@example.co.uk",
    ],
    "emoji": ["🙂", "👩🏽\u200d🚀", "🇸🇪", "1\ufe0f\u20e3", "❤\ufe0f", "™"],
}


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in SPANS.items() for text in texts])
@pytest.mark.parametrize("frame", ["See # now.", "(see #).", "#", "请看#。"])
def test_each_span_is_found_whole(kind, text, frame):
    marked = Finder().mark(line := frame.replace("#", text))
    assert marked.spans == ((kind, text),)
    assert marked.filled() == line


@pytest.mark.parametrize(
    "text", ["50% off", "eine 50%ige Lösung", "a < b > c", "I <3 it", "US$5", "R&D &amp; QA", "@me"]
)
def test_prose_has_none(text):
    assert Finder().mark(text).spans == ()


def test_a_users_patterns_are_placeholders_and_cut_no_other_span():
    spans = Finder([r"(?i)acme \w+", "x*", r"go <"]).mark("Try ACME Pro, go <b>").spans
    assert spans == (("placeholder", "ACME Pro"), ("placeholder", "go <b>"))


@pytest.mark.parametrize(
    ("source", "translation", "kinds"),
    [
        ("%(a)s of %(b)s", "%(b)s: %(a)s", ""),
        ("%s of %d", "%d: %s", "placeholder"),
        ("%1", "%1 %1", "placeholder"),
        ("<b>a</b> <i>b</i>", "<i>b</i> <b>a</b>", ""),
        ("<b><i>a</i></b>", "<b><i>a</b></i>", "tag"),
        ("<b>a</b>", "</b>a<b>", "tag"),
        ("a", "🙂 www.example.org", "emoji link"),
    ],
)
def test_what_counts_as_broken(source, translation, kinds):
    assert broken_kinds(Finder().mark(source).spans, Finder().mark(translation).spans) == set(kinds.split())


def test_counts_are_of_lines_that_hold_the_kind():
    pairs = [("{0} of 128", "{0 / 12"), ("<b>%s</b>", "<b>%s</b>"), ("5% of 2,000", "2.000'in %5'i"), ("Hi", "Selam")]
    counts = count_broken(*zip(*pairs, strict=True), "en", "tr")
    assert counts == {"placeholders": (1, 2), "tags": (0, 1), "numbers": (1, 2)}
