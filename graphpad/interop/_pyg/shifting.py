"""Which attributes PyG's own classes shift in a batch. They go by the name alone."""


def has_index_name(name: str) -> bool:
    """Whether a plain `Data` takes an attribute of this name for node numbers."""
    return "index" in name or name == "face"


def has_group_name(name: str) -> bool:
    """Whether PyG takes the values for groups, which it numbers on from graph to graph."""
    return "batch" in name


def is_shifted_by_nodes(name: str, *, is_heterogeneous: bool, is_of_edges: bool) -> bool:
    """Whether PyG adds numbers of nodes. In a `HeteroData`, it does so only on an edge type."""
    if has_group_name(name):
        return False
    if is_heterogeneous:
        return is_of_edges and "index" in name
    return has_index_name(name)
