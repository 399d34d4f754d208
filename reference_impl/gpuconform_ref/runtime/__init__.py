"""What lies between a kernel and the device: storage, shaders, caches and dispatch."""
