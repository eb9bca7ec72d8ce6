from datetime import timedelta

import pytest
from playwright.sync_api import expect

from poemflow.images.png import png_bytes
from poemflow.transport.broker import Record
from poemflow.web.server import serving

pytest_plugins = ["tests.browser"]

MARKUP = '<img src=x onerror="document.title=1"><b id="injected">'

expect.set_options(timeout=60_000)


@pytest.fixture
def page(browser, served):
    """No script may fail, and nothing may be asked of another server."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    page.on("request", lambda r: r.url.startswith((served.url, "data:")) or faults.append(r.url))
    page.goto(served.url)
    yield page
    page.close()
    assert faults == []


def test_the_feed_shows_filters_pauses_and_opens_explanations(page, served, digits):
    cards = page.locator(".card")
    served.client.publish(digits[:4], source="left")
    served.client.publish(digits[4:5], ids=[MARKUP], source=MARKUP, metadata={MARKUP: MARKUP})
    expect(cards).to_have_count(5)
    expect(page.locator("#totals")).to_contain_text("Images5")

    page.get_by_role("button", name="Pause").click()
    served.client.publish(digits[5:8], source="left")
    expect(page.locator("#totals")).to_contain_text("Explained8")
    expect(cards).to_have_count(5)
    page.get_by_role("button", name="Resume").click()
    expect(cards).to_have_count(8)

    page.get_by_label("Source").fill(MARKUP)
    expect(cards).to_have_count(1)
    cards.click()
    expect(page.locator("#viewer .pf")).to_contain_text(MARKUP)
    expect(page.locator("#injected")).to_have_count(0)
    assert page.locator("#throughput .line").get_attribute("d").startswith("M")


def test_a_dropped_image_is_explained_and_a_broken_one_is_named(page, digits):
    def drop(name, content):
        make = """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }"""
        transfer = page.evaluate_handle(make, [name, list(content)])
        page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})

    drop("notes.txt", b"no image")
    expect(page.locator("#drop")).to_contain_text("notes.txt: ")
    drop("seven.png", png_bytes(digits[0]))
    expect(page.locator("#viewer .pf")).to_contain_text("seven.png")


def test_drift_is_shown_with_example_images(page, served, digits):
    expect(page.locator("#drift")).to_contain_text("No drift")
    served.client.publish(255 - digits[:100], source=MARKUP, parts=[])
    expect(page.locator("#drift")).to_contain_text(f"Source {MARKUP} has drifted")
    assert page.locator("#drift img").first.evaluate("image => image.naturalWidth") == 28
    expect(page.locator("#injected")).to_have_count(0)


def test_an_explanation_that_is_read_late_goes_below_newer_ones(
    browser, pipeline, explainer, digits
):
    (new,) = explainer.frozen().explain(digits[:1])
    old = new.model_copy(update={"source": "late", "explained_at": new.explained_at - timedelta(1)})
    page = browser.new_page()
    with serving(pipeline, "127.0.0.1:0") as url:
        pipeline.broker.send([Record("explanations", new.model_dump_json().encode())])
        page.goto(url)
        expect(page.locator(".card")).to_have_count(1)
        pipeline.broker.send([Record("explanations", old.model_dump_json().encode())])
        expect(page.locator(".card").nth(1)).to_contain_text("late")
    page.close()


def test_the_token_opens_the_page_and_a_lost_server_shows_though_the_feed_hangs(browser, pipeline):
    page = browser.new_page(http_credentials={"username": "me", "password": "sesame"})
    page.add_init_script("""
        const real = fetch;
        fetch = (url, how) => `${url}`.includes("/feed") ? new Promise(() => {}) : real(url, how);
    """)
    with serving(pipeline, "127.0.0.1:0", "sesame") as url:
        page.goto(url)
        expect(page.locator("#connection")).to_have_text("Live")
        expect(page.locator("#troubles")).to_contain_text("No monitor has reported")
    expect(page.locator("#connection")).to_contain_text("Not live")
    page.close()
