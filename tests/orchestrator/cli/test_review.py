"""The commands on a real run, and its pages in a real browser."""

import csv
import shutil

import psutil
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from tests.support.browser import browser_page, needs_browser
from tutti.jobs.errors import InputError
from tutti.orchestrator.cli import app


@pytest.fixture
def tutti(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)

    def invoke(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke


@pytest.fixture(scope="module")
def systems(finished):
    return finished.report()["systems"]


@pytest.fixture
def page():
    with browser_page(height=1400) as page:  # MLflow draws only the rows that are in sight.
        yield page


def test_the_json_names_the_mlflow_run_of_each_system(finished, systems):
    names = dict(finished.mlflow("select run_uuid, name from runs"))
    for name, system in systems.items():
        assert names[system["mlflow_run_id"]] == system.get("stands_for", name)
    assert list(systems["sweep"]["sets"]) == ["dev", "test"]
    losers = [system for system in systems.values() if system["trial"] and not system["trial"]["rank"]]
    assert [list(system["sets"]) for system in losers] == [["dev"]] * 2


def test_mlflow_has_the_curves_of_training(finished, systems):
    keys = finished.mlflow(f"select key from metrics where run_uuid = '{systems['base']['mlflow_run_id']}'")
    assert {("curves/train_loss",), ("curves/dev_bleu_greedy",), ("curves/tokens_per_second",)} <= set(keys)


@pytest.mark.parametrize("options", [[], ["--markdown"], ["--latex", "--rows", "twins/seed=3"]])
def test_every_format_has_the_same_figures(tutti, systems, options):
    rows = [line for line in tutti("report", *options).splitlines() if "twins/seed=3" in line[:24]]
    assert any(f"{systems['twins/seed=3']['sets']['test']['chrf']:.2f}" in row for row in rows)


def test_a_page_never_takes_the_place_of_an_input(tutti):
    for name in ("experiments.yaml", "dev.en"):
        with pytest.raises(InputError, match="would overwrite"):
            tutti("report", "--html", name)


def test_a_second_file_joins_the_table_and_the_comparison(tutti, finished, systems, tmp_path):
    shutil.copytree(finished.folder, tmp_path, ignore=shutil.ignore_patterns(".tutti"), dirs_exist_ok=True)
    (other := tmp_path / "other.yaml").write_text(finished.file.read_text())
    store = ["--store", finished.store]
    table = tutti("report", "experiments.yaml", other, "--csv", "--rows", "other:deep", "--columns", "gain", *store)
    assert table == f"system,test/gain\nother:deep,{systems['deep']['sets']['test']['gain']}\n"
    assert "other:twins against experiments:base on test" in tutti("compare", "base", f"{other}:twins", *store)
    tutti("report", "--plots", tmp_path / "plots", "--label", "final=Ours")
    assert (tmp_path / "plots" / "feature-weights-of-ours.pdf").read_bytes().startswith(b"%PDF")


def test_two_systems_are_compared_and_judged(tutti, tmp_path):
    assert "By sentence chrF, deep is:" in tutti("compare", "base", "deep", "--metric", "chrf")
    tutti("compare", "base", "deep", "--on", "dev", "--sheet", tmp_path / "sheet.csv", "--size", 3)
    head, *rows = csv.reader((tmp_path / "sheet.csv").read_text("utf-8-sig").splitlines())
    with (tmp_path / "sheet.csv").open("w") as file:
        csv.writer(file).writerows([head, *([*row[:-1], 0] for row in rows)])
    assert "equal        3  100.0%" in tutti("compare", "base", "deep", "--tally", tmp_path / "sheet.csv")


@needs_browser
def test_the_mlflow_ui_opens_on_the_systems_and_their_bleu(finished, systems, page):
    def row(name):
        return page.locator("[role=row]", has=page.get_by_role("link", name=name, exact=True))

    def expect_bleu(name):
        cell = page.locator(f"[role=row][row-index='{row(name).get_attribute('row-index')}'] [col-id*='test/bleu']")
        assert float(cell.inner_text()) == pytest.approx(systems[name]["sets"]["test"]["bleu"], abs=1e-4)

    with finished.start("ui", "--port", "0") as server:
        try:
            page.goto(server.stdout.readline().strip())
            for name in ("base", "ensemble", "final", "sweep"):
                expect_bleu(name)
            expect(page.get_by_text("Welcome to MLflow Assistant")).to_have_count(0)
            expect(page.locator("[role=row][row-index='0'] [col-id*='verdict']")).to_have_text("best on dev")
            for column in ("tuned_on", "baseline"):
                expect(page.locator(f"[role=columnheader][col-id*='{column}']")).to_be_in_viewport(ratio=1)
            assert {found.laddr.ip for found in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
            expect(page.get_by_role("link", name="twins/seed=2")).to_have_count(0)
            page.get_by_role("button", name="Winner first").click()
            page.get_by_text("History", exact=True).click()
            expect(page.get_by_role("link", name="Report and plots")).to_be_in_viewport()
            row("twins").locator("button:has(svg)").last.click()
            expect_bleu("twins/seed=2")
            link = page.get_by_role("link", name="Report and plots").evaluate("link => link.href")
            page.goto(link.partition("?")[0] + "/artifacts/report.html")
            framed = page.frame_locator("iframe")
            expect(framed.locator("article").first).to_be_attached()
            assert framed.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")
            expect(page.get_by_text("Agent versions")).to_have_count(0)
        finally:
            server.terminate()
    assert finished.blocked() == []


@needs_browser
def test_the_html_report_shows_the_table_and_its_plots(tutti, systems, page, tmp_path):
    tutti("report", "--html", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    row = page.locator(".side-by-side tr", has=page.get_by_role("rowheader", name="final", exact=True))
    expect(row).to_contain_text(f"{systems['final']['sets']['test']['bleu']:.2f}")
    expect(page.locator(".verdict")).to_contain_text("Best on dev")
    for title in ("Gain of each stage", "Quality against cost", "Feature weights of final", "trials for sweep"):
        expect(page.locator("figure", has_text=title).locator("svg")).to_be_visible()
    expect(page.locator("figure", has_text="MRT by loss and alpha")).to_have_count(0)
    page.get_by_label("System B").select_option("final")
    chosen = page.locator("article", has=page.locator("details")).first
    chosen.locator("summary").last.click()
    expect(chosen.locator("details").last.locator("tbody td").first).to_have_text(
        chosen.locator("dd").last.inner_text()
    )
    assert {"r2l", "reverse", "length"} <= set(chosen.locator("th").all_inner_texts())
