"""What Warp has and adjit lacks, so that no message takes such a name for a typo."""

from __future__ import annotations

from fnmatch import fnmatchcase

PACKAGES = {
    "fem": "finite elements",
    "render": "renderers",
    "geometry": "marching cubes",
    "jax_experimental": "Warp's JAX bridge (use jax_function)",
}

# Programs name these in annotations and imports, so adjit.as_warp lets them until they are used.
MENTIONED = {
    "Volume* volume_*": "volumes",
    "fabricarray* indexedfabricarray*": "Fabric arrays",
    "RegisteredGLBuffer GLTextureResource TextureResourceFlags": "OpenGL buffers",
    "MarchingCubes*": PACKAGES["geometry"],
    "jax_callable jax_kernel JaxCallableGraphMode": PACKAGES["jax_experimental"],
    "compile_aot_module load_aot_module": "Warp's compiled modules (use save_bundle)",
    "capture_debug_dot_print": "drawings of graphs",
}

_OTHERS = {
    "select": "select (use where, whose arguments are in another order)",
    "dense_*": "dense matrices in flat arrays (use tiles)",
    "JetSpace*": "jets (use grad and hessian)",
    "breakpoint": "breakpoints in kernels (use print, or the option verify_fp)",
    "from_ptr": "from_ptr (use array(ptr=...))",
    "address_of": "raw addresses",
    "*_paddle": "a bridge to Paddle (use from_dlpack)",
    "*_ipc_handle": "handles between processes",
    "*Allocator *_allocator MemoryKind": "custom allocators",
    "*Logger *_logger ScopedLogLevel": "loggers (use config.verbose and the warnings module)",
    "capture_save capture_load* CaptureMode": "saved graphs and capture modes",
    "ScopedMemoryTracker print_memory_report": "memory reports",
    "ScopedCudaProfiler cuda_profiler_*": "control of NVIDIA's profilers (use Profile)",
    "print_diagnostics get_*_version get_cuda_supported_archs get_cuda_kernel_properties": (
        "reports on the machine (run `adjit info`)"
    ),
    "map_cuda_device unmap_cuda_device": "aliases for CUDA contexts",
    "force_load": "force_load (kernels compile as they are launched)",
    "Warp*Error": "Warp's exceptions (catch Error)",
    "ModuleBuildOptions get_cpu_kernel_cache_key clear_lto_cache": "Warp's build settings",
    "JaxModulePreloadMode clear_jax_*": PACKAGES["jax_experimental"],
    "get_cuda_max_cluster_dim": "clusters of blocks",
    "can_access": "can_access (use is_peer_access_enabled)",
}


def feature_of(name: str, features: dict[str, str]) -> str | None:
    """The entry of a table above that has a pattern for this name."""
    for patterns, feature in features.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return feature
    return None


def hint_for(name: str) -> str:
    """The end of a message about a name at the top of the package; empty if Warp lacks it too."""
    feature = feature_of(name, {**PACKAGES, **MENTIONED, **_OTHERS})
    return f"; Warp has it, but adjit lacks {feature}" if feature else ""
