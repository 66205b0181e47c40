"""A notebook's Markdown as HTML that needs no script: browsers draw MathML themselves."""

import html
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from math_core import LatexError, LatexToMathML
from mistune import import_plugin
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath


class Heading(NamedTuple):
    level: int
    text: str
    id: str


class Prose(IPythonRenderer):
    """Renders the cells of one page, and notes their headings.

    `pages` gives, for a notebook's file name, the address of the page that stands for it.
    """

    def __init__(self, pages: Mapping[str, str]) -> None:
        super().__init__(escape=False, allow_harmful_protocols=False)
        self.pages = pages
        self.headings: list[Heading] = []
        # Not the plugin that links every address: one may be a user's label.
        plugins = [import_plugin(name) for name in ("strikethrough", "table", "def_list")]
        markdown = MarkdownWithMath(self, plugins=plugins)
        # nbconvert copies what it is given. A copied method would note its headings elsewhere.
        self.to_html = lambda source: markdown.render(source)

    def heading(self, text: str, level: int, **attrs: Any) -> str:
        words = html.unescape(re.sub("<[^>]+>", "", text))
        anchor = quote(words.replace(" ", "-"), safe="?/:@!$&'()*+,;=")  # as Jupyter makes it
        while anchor in {heading.id for heading in self.headings}:
            anchor += "-"
        self.headings.append(Heading(level, words, anchor))
        return f'<h{level} id="{html.escape(anchor)}">{text}</h{level}>\n'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        """A link to a file that the run's folder lacks becomes plain text."""
        file, mark, section = url.partition("#")
        if file and not re.match("https?://", file):
            if file not in self.pages:
                return text
            url = self.pages[file] + mark + section
        return super().link(text, url, title)

    def inline_math(self, body: str) -> str:
        return _mathml(body, display=False)

    def block_math(self, body: str) -> str:
        return _mathml(body, display=True)

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(rf"\begin{{{name}}}{body}\end{{{name}}}")


def _mathml(latex: str, display: bool) -> str:
    try:
        return LatexToMathML().convert_with_local_state(latex, displaystyle=display)
    except LatexError:  # a reader may have written anything between two dollar signs
        return f'<code class="latex">{html.escape(latex)}</code>'
