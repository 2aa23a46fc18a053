"""The runbook as HTML, with an anchor for each alert."""

from functools import cache
from importlib.resources import files
from itertools import pairwise

from markdown_it import MarkdownIt
from markupsafe import Markup


@cache
def runbook() -> tuple[Markup, list[tuple[str, str]]]:
    """The text, and the anchor and title of each section."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse((files("monitor.web") / "runbook.md").read_text(encoding="utf-8"))
    sections = []
    for token, inside in pairwise(tokens):
        if token.type == "heading_open":
            title = inside.content.replace("`", "")
            anchor = title.lower().replace(" ", "-")
            token.attrSet("id", anchor)
            if token.tag != "h1":
                sections.append((anchor, title))
    return Markup(markdown.renderer.render(tokens, markdown.options, {})), sections
