site_name: adjit
site_description: A JIT kernel runtime with automatic differentiation, for CPUs and CUDA
docs_dir: build/site-source  # from tools/gather_site.py
site_dir: build/site

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - index.md
  - Getting started:
      - installing.md
      - Tutorial in Python: tutorial.md
      - Tutorial in C: tutorial-c.md
      - as-warp.md
      - from-warp.md
  - Guides:
      - gradients.md
      - checkpointing.md
      - forward-mode.md
      - custom-ops.md
      - mujoco.md
      - PyTorch and JAX: sharing.md
      - profiling.md
      - finding-nan.md
      - instrument.md
      - thread-order.md
      - arrays.md
      - sparse.md
      - solves.md
      - algorithms.md
      - tiles.md
      - spatial.md
      - bvh-and-mesh.md
      - textures.md
      - devices.md
      - mpi.md
      - bundles.md
  - Reference:
      - python.md
      - python-api.md
      - c-api.md
      - kernel-ir.md
      - builtins.md
      - autodiff.md
      - options.md
      - cache.md
      - command.md
      - performance.md
      - accuracy.md
      - CHANGELOG.md
  - Internals:
      - CONTRIBUTING.md
      - architecture.md
      - cpu.md
      - cuda.md
      - loops.md
      - testing.md
