"""The names of a table's columns."""

from collections.abc import Sequence


def key_of(name: str) -> str:
    """Column names are matched, and features named, in lower case with `_` between words."""
    return "_".join(name.lower().replace("-", " ").split())


def expand_names(given: Sequence[str], width: int, where: str, option: str) -> list[str]:
    """A name for each of `width` columns. One that ends in `*` takes all the columns left over."""
    starred = [at for at, name in enumerate(given) if name.endswith("*")]
    if len(starred) > 1:
        raise ValueError(f"only one name in {option} may end in *, and it has {list(given)}")
    if width < len(given) or (width > len(given) and not starred):
        raise ValueError(
            f"{where}: there are {width} columns, and {option} names {len(given)}: "
            f"{list(given)!r:.200}. Give a name for each; one that ends in * takes all that are "
            'left over. If the line is a title, put "# " before it.'
        )
    if not starred:
        return list(given)
    at = starred[0]
    return [*given[:at], *[given[at]] * (width - len(given) + 1), *given[at + 1 :]]
