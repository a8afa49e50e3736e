"""PyG's `NeighborLoader`, as a program of its own, since pyg-lib needs its own environment.

Each line of input is a JSON request, and gets one line of JSON in reply. `{"folder": ...}` loads a
graph, `{"batch_size": ..., "fanouts": ...}` makes a loader, and `{}` runs one epoch of it. If the
folder has a `time` or a `weight` for each edge, the loader draws by that.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import torch_geometric
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader


def main() -> None:
    if not torch_geometric.typing.WITH_PYG_LIB:
        raise SystemExit("PyG does not find pyg-lib in this environment")
    for line in sys.stdin:
        request, reply = json.loads(line), {}
        if "folder" in request:
            arrays = {
                p.stem: torch.from_numpy(np.load(p)) for p in Path(request["folder"]).iterdir()
            }
            data = Data(x=arrays["x"], y=arrays["y"], edge_index=arrays["ends"].long().contiguous())
            by = {}
            if "time" in arrays:
                data.edge_time = arrays["time"]
                by = {"time_attr": "edge_time", "input_time": arrays["seed_times"]}
            if "weight" in arrays:
                data.edge_weight, by = arrays["weight"], {"weight_attr": "edge_weight"}
        elif "fanouts" in request:
            options = {"batch_size": request["batch_size"], "shuffle": True, "num_workers": 0, **by}
            loader = NeighborLoader(data, request["fanouts"], arrays["seeds"].long(), **options)
        else:
            sizes = [(len(batch.x), batch.edge_index.shape[1]) for batch in loader]
            reply["nodes"], reply["edges"] = np.sum(sizes, axis=0).tolist()
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
