"""The page and the API reference, in headless Chromium. SCREENSHOTS=FOLDER keeps a picture of each tab."""

import json
import os
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import Service

HEADLINES = {
    "Batch": "Effective batch 64",
    "Accumulation": "Accumulation 8",
    "Quick batch size": "Batch size 320",
    "Memory": "Fits",
    "GPU sizing": "4 GPUs",
    "Plan": "$",
    "Check a config": "of 44.5 GiB",
}
SCREENS = {"desktop": ({"width": 1280, "height": 900}, "light"), "phone": ({"width": 375, "height": 760}, "dark")}
MARKUP = "<img src=x onerror=alert(1)>'\"$(echo hi)"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser, service):
    """Any script error, dialog or outside request fails the test."""
    context, problems = browser.new_context(permissions=["clipboard-read", "clipboard-write"]), []
    page = context.new_page()
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1:", "data:")) or problems.append(request.url),
    )
    page.goto(service.url)
    expect(page.locator("h2")).to_be_visible()
    yield page
    context.close()
    assert problems == []


@pytest.mark.parametrize("screen", SCREENS)
def test_every_tab_answers_and_fits_the_screen(page, screen):
    page.set_viewport_size(SCREENS[screen][0])
    page.emulate_media(color_scheme=SCREENS[screen][1])
    for title, headline in HEADLINES.items():
        page.get_by_role("tab", name=title, exact=True).click()
        expect(page.locator("h2")).to_contain_text(headline)
        expect(page.get_by_role("heading", name="Step by step")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen][0]["width"]
        assert not {"undefined", "NaN", "null", "false"} & set(
            page.locator("#result h2, #result dl").all_inner_texts()[0].split()
        )
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{screen}-{title.split()[0].lower()}.png", full_page=True)


@pytest.mark.parametrize("title", HEADLINES)
def test_markup_stays_text_and_its_error_stands_beside_the_field(page, title):
    page.get_by_role("tab", name=title, exact=True).click()
    field = page.locator("#form input").first
    field.fill(MARKUP)
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field.locator("+ .error")).to_contain_text("<img src=x")
    expect(page.locator("h2, img")).to_have_count(0)
    command = page.locator("#share pre").inner_text()
    assert (
        "<img src=x"
        in json.loads(subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout)["message"]
    )
    page.reload()
    expect(field).to_have_value(MARKUP)


def test_results_follow_typing_and_the_link_restores_them(page):
    page.get_by_label("Preset").select_option("alpaca")
    page.get_by_label("GPUs").fill("3")
    page.get_by_label("Micro batch per GPU").fill("5")
    expect(page.locator("h2")).to_have_text("Effective batch 120")
    page.get_by_role("button", name="Copy link").click()
    other = page.context.new_page()
    other.goto(page.evaluate("navigator.clipboard.readText()"))
    expect(other.locator("h2")).to_have_text("Effective batch 120")


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("Batch", {"preset": "none", "gpu_count": "1", "run.epochs": "1", "run.warmup_ratio": "0%"}),
        ("Quick batch size", {"memory_headroom": "90%", "input_megapixels": "0", "precision": "fp32"}),
        ("Memory", {"job.lora_rank": "16", "job.lora_targets": "all-linear", "layout.offload": "none"}),
        ("Plan", {"max_gpu_count": "1,024", "objective": "cheapest", "job.precision": "automatic", "gpus": "all"}),
        ("Check a config", {"layout.gpu_count": "from the file", "layout.sharding": "from the file"}),
    ],
)
def test_an_empty_input_shows_its_default(page, title, shown):
    page.get_by_role("tab", name=title, exact=True).click()
    for path, default in shown.items():
        field = page.locator(f'[name="{path}"]')
        assert field.evaluate("field => field.placeholder ?? field.options[0].text") == default, path


def test_a_files_sharding_can_be_overridden_with_the_default(page):
    page.get_by_role("tab", name="Check a config").click()
    page.get_by_text("More settings").click()
    page.get_by_label("Sharding").select_option("ddp")
    expect(page.locator("#share pre")).to_contain_text('"sharding":"ddp"')


def test_by_keyboard_alone(page):
    for key in ("Tab", "Tab", "ArrowRight", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("h2")).to_contain_text("Fits")
    for key in ["Tab"] * 9 + ["Space"]:  # to gradient checkpointing, and off
        page.keyboard.press(key)
    expect(page.locator("h2")).to_contain_text("Does not fit")
    expect(page.get_by_text("checkpoint every layer")).to_be_visible()
    assert (
        page.locator(".bar .capacity").bounding_box()["width"] < page.locator(".bar .reserve").bounding_box()["width"]
    )


def test_a_plan_has_its_plot_and_files_and_a_miss_its_reason(page):
    page.get_by_role("tab", name="Plan").click()
    expect(page.locator(".plot circle.best")).to_be_visible()
    page.get_by_role("button", name="Copy", exact=True).first.click()
    assert "TrainingArguments" in page.evaluate("navigator.clipboard.readText()")
    page.get_by_label("Deadline").fill("0.001")
    expect(page.locator("h2")).to_contain_text("No plan")
    expect(page.locator(".warnings")).to_contain_text("deadline_hours")


def test_the_page_asks_for_a_token_and_keeps_it_out_of_the_link(page):
    with Service(TRAINPLAN_TOKEN="s3cret") as guarded:
        page.goto(guarded.url)
        page.get_by_label("its token").fill("s3cret")
        page.keyboard.press("Enter")
        expect(page.locator("h2")).to_have_text("Effective batch 64")
        assert "s3cret" not in page.url + page.locator("#share").inner_text()


def test_the_api_reference_renders(page):
    page.get_by_role("link", name="API reference").click()
    expect(page.get_by_text("What to rent and how to launch.").first).to_be_visible()
