"""What a feature can be: an array, a `Ragged`, a `Coo`, an `Index`, or a tree of those."""
