"""Small kernels, each in a module of its own, because Warp compiles a whole module at once."""
