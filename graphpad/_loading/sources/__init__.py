"""What batches are made from: a dataset or a sampler, behind one interface."""
