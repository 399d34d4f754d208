"""The machine: worker processes, the adapter, the cache folder, and files that users edit."""
