"""Build the site into _docs/, and check its links.

nbdev's own build would hide the exported code, and here the code is the lesson. So this prepares the notebooks
for Quarto itself: it drops hidden cells and nbdev's directives, folds imports, and makes front matter.
"""

import ast
import json
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import nbformat
from nbclient import NotebookClient

import gptlab

from readme import DEMO, ROOT, with_figures

TABLES_OF_MEANINGS = ("settings", "commands", "python")  # pages whose rows are stacked on a phone
ALT_TEXT_LENGTH = 250
DEMO_PAGE = "novels.html"
DEMO_PROMPT = "The old lady put down her letter, took off her spectacles, and said,"
DEMO_FRAME = f"""```{{=html}}
<iframe src="{DEMO_PAGE}#prompt={quote(DEMO_PROMPT)}" title="The hour's model, writing" loading="lazy"
  style="width: 100%; height: 34em; border: 1px solid #8886; border-radius: 6px"></iframe>
```"""


def generated_text(cell: Any) -> str:
    """The Markdown that a cell shows in place of its code."""
    if not cell.source.startswith("#| echo: false"):
        return ""
    return "\n\n".join(
        each["data"]["text/markdown"] for each in cell.outputs if "text/markdown" in each.get("data", ())
    )


def describe_plots(cells: list[Any], title: str) -> None:
    """Give each plot an alternative text: the start of the paragraph after it, which says what it shows."""
    for cell, following in zip(cells, [*cells[1:], None]):
        if not any("image/png" in output.get("data", ()) for output in cell.get("outputs", ())):
            continue
        description = f"A plot from the page '{title}'."
        if following and following.cell_type == "markdown" and not following.source.startswith(("#", "**")):
            paragraph = re.sub(r"[`*$\[\\]|\](\(.*?\))?", "", following.source.partition("\n\n")[0])
            description = f"A plot. {textwrap.shorten(paragraph, ALT_TEXT_LENGTH, placeholder=' …')}"
        cell.metadata["fig-alt"] = description


def for_quarto(path: Path) -> Any:
    notebook = nbformat.read(path, as_version=4)
    if path.parent.name == "reference":  # generated from the code, so never stale
        NotebookClient(notebook, record_timing=False).execute()
    for cell in notebook.cells if path.name == "index.ipynb" else ():
        cell.source = with_figures(cell.source).replace(DEMO, DEMO_FRAME)
    heading, summary, rest = (notebook.cells[0].source.split("\n\n", 2) + [""])[:3]
    front = {"title": heading.removeprefix("# "), "subtitle": summary.removeprefix("> ")}
    if path.stem in TABLES_OF_MEANINGS and path.parent.name == "reference":
        front["body-classes"] = "generated"
    cells = [nbformat.v4.new_raw_cell("\n".join(["---", *(f"{k}: {json.dumps(v)}" for k, v in front.items()), "---"]))]
    notebook.cells[0].source = rest
    describe_plots(notebook.cells, front["title"])
    for cell in notebook.cells:
        if re.match(r"(#\s?\| export\n)?#\s?\| (hide|default_exp)", cell.source):
            continue
        if path.parent.name == "reference" and generated_text(cell):  # as a cell of text, its headings are listed
            cells.append(nbformat.v4.new_markdown_cell(generated_text(cell)))
            continue
        if cell.cell_type == "markdown":
            cell.source = cell.source.replace("```mermaid", "```{mermaid}")
        cell.source = cell.source.removeprefix("#| notest\n")
        if cell.source.startswith("#| fold\n"):
            cell.source = cell.source.replace("#| fold", "#| code-fold: true\n#| code-summary: A check", 1)
        if cell.source.startswith("%%bash"):
            cells.append(nbformat.v4.new_markdown_cell("```sh\n" + cell.source.partition("\n")[2] + "\n```"))
            cell.source = "#| echo: false\npass"
        if re.match(r"#\s?\| exporti?( \w+)?\n", cell.source):
            code = cell.source.partition("\n")[2]
            nodes = ast.parse(code.partition("\n_all_ = ")[0]).body
            only_imports = all(isinstance(node, ast.Import | ast.ImportFrom | ast.If) for node in nodes)
            label = "Imports" if only_imports else "Library code, for a second reading" * code.startswith("#| fold")
            fold = f"#| code-fold: true\n#| code-summary: {label}\n" * bool(label)
            cell.source = "#| classes: exported\n" + fold + code.removeprefix("#| fold\n")
        cells.append(cell)
    notebook.cells = cells
    return notebook


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.links: list[str] = []
        self.ids: set[str | None] = set()
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.ids.add(dict(attrs).get("id"))
        self.links += [value for key, value in attrs if key in ("href", "src") and value]


def broken_links(site: Path) -> list[str]:
    files = [path for path in site.rglob("*.html") if "site_libs" not in path.parts and path.name != DEMO_PAGE]
    pages = {path.resolve(): Page(path) for path in files}
    broken = []
    for path, page in pages.items():
        for link in map(urlsplit, page.links):
            if link.scheme or link.netloc:
                continue
            target = (path.parent / unquote(link.path)).resolve() if link.path else path
            no_anchor = link.fragment and target in pages and unquote(link.fragment) not in pages[target].ids
            if not target.exists() or target.suffix == ".ipynb" or no_anchor:
                broken.append(f"{path.name} links to {link.geturl()}")
    in_sidebar = {(site / urlsplit(link).path).resolve() for link in pages[(site / "index.html").resolve()].links}
    return broken + [f"{path.name} is not in the sidebar of _quarto.yml" for path in pages if path not in in_sidebar]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "site")
        shutil.copytree(
            ROOT / "nbs",
            source,
            ignore=shutil.ignore_patterns("tests", "course_text", "*.py", "my_*", "__pycache__", ".*"),
        )
        shutil.rmtree(source / "runs", ignore_errors=True)  # the playground's
        for path in source.rglob("*.ipynb"):
            nbformat.write(for_quarto(path), path)
        # Quarto from conda-forge finds its parts through variables that its activation scripts set.
        script = 'export CONDA_PREFIX="$0"; for f in "$0"/etc/conda/activate.d/*.sh; do [ -f "$f" ] && . "$f"; done; '
        if not shutil.which("quarto"):
            sys.exit("make docs needs Quarto: https://quarto.org, or micromamba create -p .tools -c conda-forge quarto")
        subprocess.run(["bash", "-c", script + "quarto render --quiet", ROOT / ".tools"], cwd=source, check=True)
        shutil.rmtree(ROOT / "_docs", ignore_errors=True)
        shutil.copytree(source / "_docs", ROOT / "_docs")
    gptlab.convert(ROOT / "examples/novels.gptlab", "html", ROOT / "_docs" / DEMO_PAGE)
    if broken := broken_links(ROOT / "_docs"):
        sys.exit("\n".join(broken))
    print("The site is in _docs/, and has no broken links.")


if __name__ == "__main__":
    main()
