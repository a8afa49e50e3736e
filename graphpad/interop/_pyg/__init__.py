"""PyTorch Geometric's objects.

On the way in, every source is first read as `Collated` columns: one object by `objects`, a `Batch`
by `batches`, and a dataset by `datasets`. Then `placing` decides for all graphs at once which set
owns each column, and builds the graph. `export` is the way out.
"""
