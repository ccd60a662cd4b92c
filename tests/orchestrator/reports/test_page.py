"""The page in a real browser."""

import re
from random import Random

import pytest
import sacrebleu
from playwright.sync_api import expect

from tests.support.browser import browser_page, needs_browser
from tests.support.sketches import Sketch, spoilt
from tutti.jobs.data.segments import Segment
from tutti.orchestrator.reports.page import as_html
from tutti.orchestrator.reports.plots import plots_of

pytestmark = needs_browser

MARKUP = "</script><img src=x onerror=alert(1)> &amp;"
ARABIC = ["Linux نظام تشغيل حر", "الكلب يركض في الحديقة", "القطة تنام"]


@pytest.fixture(scope="module")
def sketch(tmp_path_factory):
    sketch = Sketch(tmp_path_factory.mktemp("store"), sets=["dev"], languages=("en", "ar"))
    sketch.add_set("test", 45, segments=[Segment("", "news" if line < 15 else "<b>chat") for line in range(45)])
    sketch.add_set("odd", sources=[MARKUP, "The dog runs in the park", "The cat sleeps"], references=ARABIC)
    sketch.texts = {
        name: spoilt(sketch.references["test"], share, Random(name)) for name, share in (("a", 0.4), ("b", 0.3))
    }
    sketch.add("base", {"dev": 0.4, "test": sketch.texts["a"], "odd": [MARKUP, "الكلب يمشي ببطء في الحديقة", ""]})
    sketch.add("other", 0.5, seconds=3)
    return sketch.add("ensemble", {"dev": 0.1, "test": sketch.texts["b"], "odd": ARABIC}, "ensemble", ["base"])


@pytest.fixture(scope="module")
def opened(sketch):
    report, errors = sketch.report(), []
    (path := sketch.store.root / "report.html").write_text(as_html(report, plots_of(report)), encoding="utf-8")
    with browser_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        yield page, path
    assert errors == []


@pytest.fixture
def page(opened):
    page, path = opened
    page.set_viewport_size({"width": 1280, "height": 900})
    page.goto(path.as_uri())
    expect(page.locator("article")).to_have_count(20)
    return page


def shown_lines(page):
    return [int(re.match(r"Line (\d+)", text)[1]) - 1 for text in page.locator("article > p").all_inner_texts()]


@pytest.mark.parametrize(("metric", "sign"), [("BLEU", 1), ("TER", -1)])
def test_sentences_are_sorted_by_what_the_winner_gains_over_the_baseline(page, sketch, metric, sign):
    score = getattr(sacrebleu, f"sentence_{metric.lower()}")
    lines = zip(*sketch.texts.values(), sketch.references["test"], strict=True)
    gains = [round(sign * (score(b, [ours]).score - score(a, [ours]).score), 3) for a, b, ours in lines]
    page.get_by_label("Metric").select_option(label=metric)
    assert [gains[line] for line in shown_lines(page)] == sorted(gains, reverse=True)[:20]
    expect(page.locator("#tally")).to_contain_text(f"better on {sum(gain > 0 for gain in gains)}, ")
    page.get_by_label("Order").select_option(label="B's largest losses")
    page.get_by_role("button", name="Show more").click()
    assert [gains[line] for line in shown_lines(page)] == sorted(gains)[:40]
    line = shown_lines(page)[0]
    texts = [each[line] for each in (sketch.sources["test"], sketch.references["test"], *sketch.texts.values())]
    assert page.locator("article").first.locator("dd").all_inner_texts() == texts


def test_sentences_are_found_by_their_text_and_by_their_domain(page, sketch):
    page.get_by_label("Order").select_option(label="By line")
    news = page.locator("#breakdowns tr", has_text="news")
    expect(news).to_contain_text(
        f"{sacrebleu.corpus_bleu(sketch.texts['b'][:15], [sketch.references['test'][:15]]).score:.2f}"
    )
    news.get_by_role("button").click()
    assert shown_lines(page) == list(range(15))
    page.get_by_label("Search").fill("BaDar")
    assert shown_lines(page) == [line for line, text in enumerate(sketch.references["test"][:15]) if "badar" in text]


def test_changed_words_are_marked_text_stays_text_and_arabic_runs_leftwards(page):
    page.get_by_label("Order").select_option(label="By line")
    page.locator("[name=set]").select_option("odd")
    expect(page.locator("article")).to_have_count(3)
    first, second, _ = page.locator("article").all()
    assert first.locator("dd").all_inner_texts() == [MARKUP, ARABIC[0], MARKUP, ARABIC[0]]
    assert (
        first.locator("dd").evaluate_all("all => all.map(one => getComputedStyle(one).direction)")
        == ["ltr"] + ["rtl"] * 3
    )
    assert (second.locator("del").all_inner_texts(), second.locator("ins").all_inner_texts()) == (
        ["يمشي ببطء"],
        ["يركض"],
    )
    expect(page.locator("img, b")).to_have_count(0)


@pytest.mark.parametrize("width", [390, 520])
def test_a_narrow_page_shows_every_score_beside_its_name_and_legible_plots(page, sketch, width):
    page.set_viewport_size({"width": width, "height": 844})
    overflows = "all => all.filter(one => one.scrollWidth > one.clientWidth).length"
    assert page.locator("html, .tutti-table").evaluate_all(overflows) == 0
    row = page.locator(".stacked tbody tr").first
    expect(row).to_contain_text(f"{sketch.report().winner.score('test'):.2f}")
    expect(row).to_be_in_viewport(ratio=1)
    sizes = "all => all.map(one => parseFloat(getComputedStyle(one).fontSize) * one.getScreenCTM().a)"
    assert min(page.locator("svg text:not([transform*='-90'])").evaluate_all(sizes)) > 9


def test_the_page_follows_the_readers_theme(page):
    def brightness(scheme, of):
        page.emulate_media(color_scheme=scheme)
        return max(map(int, re.findall(r"\d+", page.evaluate(f"getComputedStyle(document.body).{of}"))))

    assert brightness("dark", "backgroundColor") < 60 < 200 < brightness("dark", "color")
    assert brightness("light", "color") < 60 < 200 < brightness("light", "backgroundColor")
