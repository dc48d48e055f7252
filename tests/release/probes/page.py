"""Links to the page, opened in headless Chromium. A link is #TAB?PATH=VALUE&..."""

import shutil
from urllib.parse import urlencode

# A value for each control of the open tab: a choice's last option, a tick, or a number.
SAMPLE_VALUES = """() => [...document.querySelectorAll("form [name]")].map((control) => [
    control.name,
    control.options ? [...control.options].at(-1).value : control.type === "checkbox" ? "true" : "7",
])"""
FOLLOW_LINK = """(link) => new Promise((resolve) => {
    addEventListener("hashchange", () => setTimeout(resolve), { once: true });
    history.replaceState(null, "", "#");
    location.hash = link;
})"""
FILLED_VALUES = "() => [...document.forms].flatMap((form) => [...new FormData(form)])"


def links(subject):
    from playwright.sync_api import sync_playwright  # only this probe needs it

    chromium = shutil.which("chromium")
    assert chromium, "install chromium"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(extra_http_headers={"Authorization": f"Bearer {subject.token}"})
        page.goto(subject.url)
        page.wait_for_selector("[role=tab][aria-selected=true]")

        def open_link(link):
            """Returns the name of the tab that opened, as the page then writes it in the address."""
            page.evaluate(FOLLOW_LINK, link)
            return page.url.partition("#")[2].partition("?")[0]

        for tab, fields in subject.fields.items():
            if open_link(tab) != tab:
                continue
            yield f"#{tab} opens its tab"
            values = dict(page.evaluate(SAMPLE_VALUES))
            values |= {path: choices[-1] for path, choices in fields.items() if choices}
            open_link(f"{tab}?{urlencode(values)}")
            for path, value in page.evaluate(FILLED_VALUES):
                if value == values.get(path):
                    yield f"#{tab}?{path}= fills its control"
