"""Gathers the site's sources in build/site-source, where mkdocs.yml looks for them.

The Markdown is written for the repository. For the site, the README becomes the home page, and any
other file outside docs/ that a page links to gets a page too.
"""

import os
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
README = ROOT / "README.md"
OUTPUT = ROOT / "build" / "site-source"

# Code comes first, so that what looks like a link inside it is passed over.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\(([^):#]+)(?=[)#])", re.DOTALL)
FENCE = re.compile(r"^```(\S*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
LINK_BY_FILE_NAME = re.compile(r"\[([\w-]+\.md)\]\(((?:docs/)?\1)\)")
KERNEL_IR_LEXER = "swift"  # which shares func, let, var and the comments
LEXERS = {".aj": KERNEL_IR_LEXER, ".c": "c", ".h": "c", ".py": "python"}


def address_of(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return str(path.relative_to(DOCS))
    name = "index.md" if path == README else str(path.relative_to(ROOT))
    return name if name.endswith(".md") else f"{name}.md"


def markdown_of(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text()
    if path.is_dir():
        names = sorted(each.name for each in path.iterdir() if each.suffix in LEXERS)
        body = "\n".join(f"- [{name}]({path.name}/{name})" for name in names)
    else:
        body = f"```{LEXERS.get(path.suffix, 'text')}\n{path.read_text()}```"
    return f"# {path.relative_to(ROOT)}\n\n{body}\n"


def resolve(page: Path, link: str) -> Path:
    target = (page.parent / link).resolve()
    if not target.exists():
        sys.exit(f"{page.relative_to(ROOT)} links to {link}, which does not exist")
    return target


def write_page(path: Path) -> list[Path]:
    """Return what it links to."""
    page = OUTPUT / address_of(path)
    targets = []

    def relink(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        targets.append(resolve(path, found[1]))
        return "](" + os.path.relpath(OUTPUT / address_of(targets[-1]), page.parent)

    def name_language(fence: re.Match[str]) -> str:
        return f"```{fence[1] or KERNEL_IR_LEXER}\n{fence[2]}```"

    def name_by_title(link: re.Match[str]) -> str:
        heading = resolve(path, link[2]).read_text().partition("\n")[0]
        return f"[{heading.removeprefix('# ')}]({link[2]})"

    text = LINK_BY_FILE_NAME.sub(name_by_title, markdown_of(path))
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(FENCE.sub(name_language, CODE_OR_LINK.sub(relink, text)))
    return targets


def main() -> None:
    manual = sorted(DOCS.glob("*.md"))
    navigation = (ROOT / "mkdocs.yml").read_text().split()
    if unlisted := [page.name for page in manual if page.name not in navigation]:
        sys.exit(f"add {', '.join(unlisted)} to the nav in mkdocs.yml")

    shutil.rmtree(OUTPUT, ignore_errors=True)
    shutil.copytree(DOCS, OUTPUT)
    pages = [README, *manual]
    for page in pages:  # which grows meanwhile
        outside = {target for target in write_page(page) if not target.is_relative_to(DOCS)}
        pages += sorted(outside - set(pages))


if __name__ == "__main__":
    main()
