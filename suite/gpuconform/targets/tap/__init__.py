"""The tap sits between an unmodified runtime and WebGPU. It keeps a device, records, and can run dry."""
