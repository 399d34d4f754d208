"""Reads what a page of the dashboard shows."""

import html
import re


def source(app):
    return "".join(each.proto.body for each in app.get("html") if not each.proto.body.startswith("<style"))


def _plain(markup):
    return " ".join(html.unescape(re.sub("<nav>.*</nav>|<[^>]*>", " ", markup)).split())


def text(app):
    """Without the tabs."""
    return _plain(source(app))


def rows(app, table=0):
    """The text of each cell of one table, by the heading of its column."""
    body = re.findall("<tbody>(.*?)</tbody>", source(app), re.DOTALL)[table]
    cells = (
        re.findall('<td data-name="([^"]*)">(.*?)</td>', row, re.DOTALL) for row in body.split("<tr>")[1:]
    )
    return [{_plain(name).rstrip(" ↑↓"): _plain(cell) for name, cell in row} for row in cells]


def links(app, page):
    """By their text, and without the tabs."""
    found = re.findall(
        rf'<a href="(\?page={page}\b[^"]*)"[^>]*>(.*?)</a>', source(app).partition("</nav>")[2]
    )
    labelled = [(" ".join(re.sub("<[^>]*>", " ", label).split()), address) for address, label in found]
    return {html.unescape(label): html.unescape(address) for label, address in reversed(labelled)}


def tab(app, name):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{name}</a>', source(app))[1])
