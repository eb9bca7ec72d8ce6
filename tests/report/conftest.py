import pytest


@pytest.fixture(scope="session")
def explanation(explainer, digits):
    """One with every part."""
    return next(e for e in explainer.frozen().explain(digits[:10]) if e.counterexemplars)


@pytest.fixture
def page(browser):
    """It may ask for nothing but its own file."""
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert [url for url in requests if not url.startswith("data:")][1:] == []
