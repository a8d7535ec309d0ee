"""MkDocs hooks that add the files outside docs/ as pages, so that links also work on a Git host."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
ROOT_PAGES = ("CHANGELOG.md", "CONTRIBUTING.md")


def on_files(files, config):
    """Add a page for each of `ROOT_PAGES` and for each example script."""
    for name in ROOT_PAGES:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    for path in sorted(ROOT.glob("examples/*.py")):
        content = f"# {path.name}\n\n```python\n{path.read_text('utf-8')}```\n"
        files.append(File.generated(config, f"examples/{path.stem}.md", content=content))
    return files


def on_page_markdown(markdown, page, **_):
    """Convert each relative link from the repository's layout to the site's."""
    site_directory = posixpath.dirname(page.file.src_uri)
    source_directory = "" if page.file.src_uri in ROOT_PAGES else f"docs/{site_directory}"

    def convert_link(match):
        """Return the link to the page of the file that `match` names."""
        path = posixpath.normpath(posixpath.join(source_directory, match[0]))
        page_path = re.sub(r"\.py$", ".md", path.removeprefix("docs/"))
        return posixpath.relpath(page_path, site_directory or ".")

    return re.sub(r"(?<=\]\()[\w./-]+\.(md|py)(?=[#)])", convert_link, markdown)
