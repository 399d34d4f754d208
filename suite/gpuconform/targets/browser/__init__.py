"""onnxruntime-web in Chromium: its native WebGPU provider, and the older JSEP one."""
