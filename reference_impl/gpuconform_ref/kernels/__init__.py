"""The kernel families from which ops are composed, each beside its WGSL template."""
