"""The options that onnxruntime has natively and in a browser alike."""

OPTIMIZATION = "optimizationLevel"
OPTIMIZATION_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
LAYOUT = "preferredLayout"
INT64 = "enableInt64"
FORCE_CPU = "forceCpuNodeNames"
"""Names of nodes, one a line."""
PROC_TABLE = "dawnProcTable"
"""The address of the functions through which the provider calls WebGPU."""
DISABLED_REWRITES = "disabledRewrites"
"""Names of the optimiser's rewrites, with spaces between them. Only the native runtime takes it."""
SAVE_AS = "saveOptimizedModelAs"
"""A file for each model as the optimiser leaves it. Only the native runtime takes it."""
