"""Which of OGB's data sets a folder is. Its files do not say whether its edges are directed."""

import re
from typing import NamedTuple

from .._shared.files import Files


class _Known(NamedTuple):
    names: str  # a pattern for its own name, and for that of its download
    scheme: str  # its folder in `split`
    extras: set[str]  # its files of features beside the usual ones
    adds_reverses: bool


# These facts are from the tables that come with version 1.3.6 of OGB's loader.
_KNOWN = [
    _Known(r"ogbg.mol\w+", "scaffold", set(), True),
    _Known("ogbg.ppa|ogbg_ppi_medium", "species", set(), True),
    _Known("ogbg.code2?|code2", "project", {"is_attributed", "dfs_order", "depth"}, False),
    _Known("ogbl.ppa|ppassoc", "throughput", set(), True),
    _Known("ogbl.collab|collab", "time", {"weight", "year"}, True),
    _Known("ogbl.citation2?|citation-v2", "time", {"year"}, False),
    _Known("ogbl.wikikg2?|wikikg-v2", "time", {"reltype"}, False),
    _Known("ogbl.ddi|ddi", "target", set(), True),
    _Known("ogbl.biokg|biokg", "random", {"reltype"}, False),
    _Known("ogbn.proteins|proteins", "species", {"species"}, True),
    _Known("ogbn.products|products", "sales_ranking", set(), True),
    _Known("ogbn.arxiv|arxiv", "time", {"year"}, False),
    _Known("ogbn.mag|mag", "time", {"year", "reltype"}, False),
]


def adds_reverses(files: Files, root: str) -> bool:
    """Whether OGB's loader does. The set is known by its name, or else by its splits and files."""
    name = (files.path.absolute() / root).name.lower().removesuffix(".zip")
    schemes = {match[1].lower() for match in files.find(rf"{re.escape(root)}split/([^/]+)/.*")}
    extras = {match[1].lower() for match in files.find(r"(?:.*/)?(?:node|edge)_([^/]+)\.csv")}
    by_name = [x for x in _KNOWN if re.fullmatch(x.names, name)]
    by_files = [x for x in _KNOWN if x.scheme in schemes and x.extras == extras]
    if found := by_name or by_files:
        return found[0].adds_reverses
    raise ValueError(
        f"{files.path} is not known as one of OGB's data sets, and its files do not say whether "
        "its edges are directed. Pass reverse_edges=True if each is stored once and goes both "
        "ways, or reverse_edges=False to read them as they are stored."
    )
