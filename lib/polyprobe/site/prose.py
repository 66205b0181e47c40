"""A notebook's Markdown as HTML, with its formulas, and with links to other pages and to terms."""

import html
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from math_core import LatexError, LatexToMathML
from mistune import import_plugin
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from polyprobe.io.files import ROOT

NOTEBOOKS = re.compile(r"[Nn]otebooks?\s0\d((,|\sand|\sto)\s0\d)*")
GLOSSARY = (ROOT / "docs/glossary.md").read_text(encoding="utf-8")
TERMS = re.findall("^### (.+)", GLOSSARY, re.MULTILINE)


def _anchor(heading: str) -> str:
    return quote(heading.replace(" ", "-"), safe="?/:@!$&'()*+,;=")  # as Jupyter makes it


class Heading(NamedTuple):
    level: int
    text: str
    id: str


class Prose(IPythonRenderer):
    """Renders the cells of one page, and notes their headings.

    `pages` gives, for a notebook's file name, the address of the page that stands for it. A
    mention of a notebook becomes a link, and so does the first use of each of the `terms`.
    """

    def __init__(self, pages: Mapping[str, str], terms: Iterable[str] = ()) -> None:
        super().__init__(escape=False, allow_harmful_protocols=False)
        self.pages = pages
        self.terms = {term.casefold(): term for term in terms}
        self.headings: list[Heading] = []
        # Not the plugin that links every address: one may be a user's label.
        plugins = [import_plugin(name) for name in ("strikethrough", "table", "def_list")]
        markdown = MarkdownWithMath(self, plugins=plugins)
        # nbconvert copies what it is given. A copied method would note its headings elsewhere.
        self.to_html = lambda source: markdown.render(source)

    def heading(self, text: str, level: int, **attrs: Any) -> str:
        words = html.unescape(re.sub("<[^>]+>", "", text))
        anchor = _anchor(words)
        while anchor in {heading.id for heading in self.headings}:
            anchor += "-"
        self.headings.append(Heading(level, words, anchor))
        return f'<h{level} id="{html.escape(anchor)}">{text}</h{level}>\n'

    def paragraph(self, text: str) -> str:
        def to_notebook(number: re.Match[str]) -> str:
            page = next((to for file, to in self.pages.items() if file[:2] == number[0]), None)
            return f'<a href="{page}">{number[0]}</a>' if page else number[0]

        def to_glossary(word: re.Match[str]) -> str:
            term = self.terms.pop(word[0].casefold(), None)
            link = f'<a class="term" href="../glossary.html#{_anchor(term or "")}">{word[0]}</a>'
            return link if term else word[0]

        unlinked = "|".join(map(re.escape, self.terms)) or "(?!)"
        terms = rf"(?i)(?<![\w/.-])({unlinked})(?=s?(?![\w/-]))"
        parts = re.split(r"(?s)(<a .*?</a>|<code.*?</code>|<math.*?</math>|<[^>]+>)", text)
        for i in range(0, len(parts), 2):  # the plain text between those
            linked = re.sub(terms, to_glossary, parts[i])
            parts[i] = NOTEBOOKS.sub(lambda named: re.sub(r"0\d", to_notebook, named[0]), linked)
        return super().paragraph("".join(parts))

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
