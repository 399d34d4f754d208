"""Reads what a page of the dashboard shows."""

import html
import re


def source(app):
    return "".join(each.proto.body for each in app.get("html") if not each.proto.body.startswith("<style"))


def text(app):
    """Without the tabs."""
    return " ".join(html.unescape(re.sub("<nav>.*</nav>|<[^>]*>", " ", source(app))).split())


def links(app, page):
    """By their text, and without the tabs."""
    found = re.findall(
        rf'<a href="(\?page={page}\b[^"]*)"[^>]*>(.*?)</a>', source(app).partition("</nav>")[2]
    )
    labelled = [(" ".join(re.sub("<[^>]*>", " ", label).split()), address) for address, label in found]
    return {html.unescape(label): html.unescape(address) for label, address in reversed(labelled)}


def tab(app, name):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{name}</a>', source(app))[1])
