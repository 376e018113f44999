"""The manual's links, and its lists of pages and folders."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *PAGES]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[\w+\]\(docs/(.*?)\)", prose(ROOT / "README.md"), re.M)
    assert sorted(listed) == [page.name for page in PAGES]


def test_the_architecture_names_every_folder():
    named = set(re.findall(r"`((?:common|daemon)/\w+)`", prose(ROOT / "docs/architecture.md")))
    assert named == {f"{top}/{folder.name}" for top in ("common", "daemon")
                     for folder in (ROOT / top).iterdir() if folder.is_dir()}
