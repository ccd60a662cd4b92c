"""Renews the pictures, in the folder of a finished quickstart: `python PATH/make.py [OPTION of tutti report...]`."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.browser import browser_page

HERE, TUTTI = Path(__file__).parent, Path(sys.executable).with_name("tutti")

with TemporaryDirectory() as folder, browser_page(height=760) as page:
    subprocess.run([TUTTI, "report", "--html", file := Path(folder, "report.html"), *sys.argv[1:]], check=True)
    page.goto(file.as_uri())
    page.locator("article summary", has_text="chose").first.click()
    plot = page.locator("figure").first.evaluate("plot => plot.getBoundingClientRect().bottom + scrollY")
    page.screenshot(path=HERE / "report.png", full_page=True, clip={"x": 0, "y": 0, "width": 1280, "height": plot + 10})
    page.set_viewport_size({"width": 1280, "height": 1000})
    page.locator("#sentences").evaluate("heading => heading.scrollIntoView()")
    page.screenshot(path=HERE / "sentences.png")

    page.set_viewport_size({"width": 1280, "height": 760})
    with subprocess.Popen([TUTTI, "ui", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().strip())
            page.get_by_text("best on dev").wait_for()
            page.wait_for_timeout(3000)
            page.screenshot(path=HERE / "mlflow.png")
        finally:
            server.terminate()
