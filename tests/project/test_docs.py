import re

import pytest

from helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return list(re.finditer(r"```python\n(.*?)```", page.read_text(), re.S))


def marked(page):
    """The page on atoms compiles many searches, and imports jax-md."""
    return pytest.param(page, marks=[pytest.mark.slow] * (page.name == "atoms.md"), id=page.name)


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path, monkeypatch, lenient):
    monkeypatch.chdir(tmp_path)
    names, broken_imports = {"__name__": "example"}, []
    for match in examples(page):
        line = match.string.count("\n", 0, match.start(1))
        try:
            exec(compile("\n" * line + match[1], page, "exec"), names)
        except ImportError as error:
            # Flax uses private parts of JAX, so it may not import for a while after a new JAX is
            # out. The page's other examples still have to pass.
            needs_flax = re.search(r"from (flax|jax_md) import", match[1])
            if not needs_flax or not str(error.name).startswith("jax._src"):
                raise
            broken_imports.append(error)
    assert "gp" in names
    if broken_imports:
        pytest.skip(f"the other examples pass, but Flax fails with this JAX: {broken_imports[0]}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
