import pytest

from tests.rendering.pages import ARTIFACT_PANE_SIZE, render_pages


@pytest.fixture(scope="session")
def pages():
    return render_pages()


@pytest.fixture
def open_page(browser, tmp_path):
    contexts = []

    def open_in_new_context(html, **settings):
        path = tmp_path / "report.html"
        path.write_text(html, "utf-8")
        contexts.append(browser.new_context(**{"viewport": ARTIFACT_PANE_SIZE, **settings}))
        page = contexts[-1].new_page()
        page.requested_urls, page.console_messages = [], []
        page.on("request", lambda request: page.requested_urls.append(request.url))
        page.on("console", lambda message: page.console_messages.append(message.text))
        page.on("pageerror", lambda error: page.console_messages.append(str(error)))
        page.goto(path.as_uri())
        return page

    yield open_in_new_context
    for context in contexts:
        context.close()
