"""Read a run's site as a visitor without a network would, and list what is wrong with it."""

import re
from functools import cache
from urllib.parse import unquote

from bs4 import BeautifulSoup

NOISE = {
    "a progress bar": r"\d+%\|.*\||it/s\]",
    "a traceback": r"Traceback \(most|\.py:\d+: \w*Warning",
    "raw LaTeX": r"\\(frac|sum|cdot|[lr]Vert|mathrm|text)\b|\$\$",
}


def parse(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def faults(folder, *paths, book=False):
    """`paths` are those of this machine, which no page may show.

    The committed book's pages are alike in every site, so they are read only if `book` says so.
    """
    found, read = [], cache(parse)
    reached = [(folder / "report.html").resolve()]
    for path in reached:  # which grows
        page, raw, problems = read(path), path.read_text("utf-8"), []
        for link in [a["href"] for a in page.select("a[href]")]:
            if re.match("https?://", link):  # a citation, which the page does not need
                continue
            file, _, section = link.partition("#")
            target = (path.parent / unquote(file)).resolve() if file else path
            if not target.is_file() or not target.is_relative_to(folder.resolve()):
                problems.append(f"a dead link, {link}")
            elif target.parent.name == "committed-book" and not book:
                continue
            elif section and not read(target).find(id=[section, unquote(section)]):
                problems.append(f"no section {link}")
            elif target.suffix == ".html" and target not in reached:
                reached.append(target)
        loaded = [tag.get("src") or tag["href"] for tag in page.select("[src], link[href]")]
        loaded += re.findall(r"(?:url\(|@import )\W*([^)'\";]+)", raw)
        loaded += re.findall(r"https?://\S+", " ".join(s.text for s in page.select("script")))
        loaded = [address for address in loaded if not address.startswith("data:")]
        problems += [f"it loads {at}" for at in loaded if not (path.parent / at).is_file()]
        for words in [picture.get("alt", "") for picture in page.select("img")]:
            if len(words.split()) < 5 or words.startswith("No description"):
                problems.append("a picture has no description")
        problems += [what for what, pattern in NOISE.items() if re.search(pattern, page.text)]
        problems += [f"a formula that failed, {code.text}" for code in page.select("code.latex")]
        problems += [f"the path {shown}" for shown in {folder, *paths} if str(shown) in raw]
        found += [f"{path.name}: {problem}" for problem in problems]
    unreached = {path.resolve() for path in folder.glob("notebooks/*.html")} - set(reached)
    return found + [f"{path.name}: no link leads here" for path in unreached]
