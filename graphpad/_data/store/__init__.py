"""A dataset as a folder of `.npy` files and a manifest. `docs/store.md` describes the format."""
