"""PyG's side of the suite `steps`, as a program of its own, since pyg-lib needs its environment.

Each line of input is a JSON request, and gets one line of JSON in reply. `{"folder": ...}` loads
arrays. `{"work": name, ...}` runs that function's work, which is set up at the first such request.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch_geometric
from torch.nn import Linear, ModuleList, ReLU, Sequential
from torch.nn.functional import cross_entropy
from torch_geometric import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader, NeighborLoader
from torch_geometric.utils import to_torch_csr_tensor

WIDTH, LAYERS, HEADS = 128, 3, 4

Arrays = dict[str, torch.Tensor]
Work = Callable[[], float]  # It returns a loss.


def descent(*modules: torch.nn.Module) -> Callable[[torch.Tensor], float]:
    optimiser = torch.optim.SGD(ModuleList(modules).parameters(), lr=1e-3)

    def step(loss: torch.Tensor) -> float:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def neighbours(arrays: Arrays, batch_size: int, fanouts: list[int]) -> NeighborLoader:
    data = Data(x=arrays["x"], y=arrays["y"].long(), edge_index=arrays["ends"].long().contiguous())
    return NeighborLoader(
        data, fanouts, arrays["seeds"].long(), batch_size=batch_size, shuffle=True
    )


def sampled_epoch(arrays: Arrays, model: str, batch_size: int, fanouts: list[int]) -> Work:
    """Given the sizes of the hops, PyG's models call `trim_to_layer`."""
    loader, shape = neighbours(arrays, batch_size, fanouts), (arrays["x"].shape[1], WIDTH, LAYERS)
    attention = {"heads": HEADS, "add_self_loops": False, "residual": True}
    layers = nn.GraphSAGE(*shape) if model == "GraphSAGE" else nn.GAT(*shape, **attention)
    out = Linear(WIDTH, int(arrays["y"].max()) + 1)
    step = descent(layers, out)

    def loss_of(batch: Data) -> torch.Tensor:
        h = layers(
            batch.x,
            batch.edge_index,
            num_sampled_nodes_per_hop=batch.num_sampled_nodes,
            num_sampled_edges_per_hop=batch.num_sampled_edges,
        )
        return cross_entropy(out(h[: batch.batch_size].relu()), batch.y[: batch.batch_size])

    return lambda: sum(step(loss_of(batch)) for batch in loader)


def ready_blocks(arrays: Arrays, batch_size: int, fanouts: list[int]) -> Work:
    """A step of GraphSAGE on one sample, whose layers have been made into CSR matrices before."""
    batch, blocks = next(iter(neighbours(arrays, batch_size, fanouts))), []
    nodes, edges = np.cumsum(batch.num_sampled_nodes), np.cumsum(batch.num_sampled_edges)
    for hop in reversed(range(LAYERS)):
        ends = batch.edge_index[:, : edges[hop]].flip(0)
        blocks.append(to_torch_csr_tensor(ends, size=(int(nodes[hop]), int(nodes[hop + 1]))))
    layers = [nn.SAGEConv(n, WIDTH) for n in [batch.x.shape[1]] + [WIDTH] * (LAYERS - 1)]
    out = Linear(WIDTH, int(arrays["y"].max()) + 1)
    step = descent(*layers, out)

    def work() -> float:
        h = batch.x
        for layer, block in zip(layers, blocks, strict=True):
            h = layer((h, h[: len(block)]), block).relu()
        return step(cross_entropy(out(h), batch.y[:batch_size]))

    return work


def weighted_sum(arrays: Arrays, sparse: bool) -> Work:
    x, ends, weights = arrays["x"].requires_grad_(), arrays["ends"].long(), arrays["weights"]
    edges = (to_torch_csr_tensor(ends.flip(0), weights, len(x)),) if sparse else (ends, weights)
    layer = nn.SimpleConv("sum")

    def work() -> float:
        loss = (layer(x, *edges) ** 2).mean()
        torch.autograd.grad(loss, x)
        return loss.item()

    return work


def graph_epoch(arrays: Arrays, model: str, batch_size: int) -> Work:
    n_node, n_edge = arrays["n_node"].tolist(), arrays["n_edge"].tolist()
    parts = arrays["x"].float().split(n_node), arrays["ends"].long().split(n_edge, 1), arrays["y"]
    graphs = [Data(x / 10, ends, y=y.long() % 2) for x, ends, y in zip(*parts, strict=True)]
    loader = DataLoader(graphs, batch_size, shuffle=True)

    def layer() -> torch.nn.Module:
        if model == "GCN":
            return nn.GCNConv(WIDTH, WIDTH)
        return nn.GINConv(Sequential(Linear(WIDTH, WIDTH), ReLU(), Linear(WIDTH, WIDTH)))

    first, out = Linear(arrays["x"].shape[1], WIDTH), Linear(WIDTH, 2)
    layers = [layer() for _ in range(LAYERS)]
    step = descent(first, *layers, out)

    def loss_of(batch: Data) -> torch.Tensor:
        h = first(batch.x)
        for layer in layers:
            h = layer(h, batch.edge_index).relu()
        return cross_entropy(nn.global_mean_pool(out(h), batch.batch), batch.y)

    return lambda: sum(step(loss_of(batch)) for batch in loader)


def main() -> None:
    if not torch_geometric.typing.WITH_PYG_LIB:
        raise SystemExit("PyG does not find pyg-lib in this environment")
    makers = {f.__name__: f for f in (sampled_epoch, ready_blocks, weighted_sum, graph_epoch)}
    for line in sys.stdin:
        request, reply = json.loads(line), {}
        if "folder" in request:
            files = Path(request["folder"]).iterdir()
            arrays, works = {path.stem: torch.from_numpy(np.load(path)) for path in files}, {}
        else:
            if line not in works:
                works[line] = makers[request.pop("work")](arrays, **request)
            reply["loss"] = works[line]()
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
