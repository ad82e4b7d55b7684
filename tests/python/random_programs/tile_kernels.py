"""Random kernels that also work on tiles, where all of a block's threads are together."""

from random_programs.kernels import KernelMaker, Statement

BLOCK = 8  # threads; most launches end in a partial block
DECLARATIONS = """var t = tile(vec<4, typeof(s)>(v0, v1, v2, v0 * v1))
var u = tile_full((4, 4), s)"""
RESULTS = "v0 += 0.3 * untile(t)[m] + 0.2 * u[m, 1]"


class TileKernelMaker(KernelMaker):
    """`t` has a column for each thread, and `u` is square. No thread returns early."""

    def jump(self):
        if not self.counters:
            return self.simple()
        return Statement(f"if {self.condition()} {{ {self.pick('break', 'continue')} }}")

    def square(self):
        definite = "tile_diag_add(tile_matmul(u, tile_transpose(u)), tile_ones(4, typeof(s)))"
        return self.pick(
            "u * tile_transpose(u) + u",
            "u[::-1, :] - u * s",
            "tile_matmul(t, tile_transpose(t))",
            "tile_scan_inclusive(u)",
            "u + tile_broadcast(tile_sum(t, 1), (4, 4))",
            "u + tile_load(other, (4, 4), (n, -1))",
            f"tile_cholesky({definite})",
            f"tile_cholesky_solve(tile_cholesky({definite}), t[:, :4])",
        )

    def collective(self):
        own = f"squash({self.value()})"
        forms = [
            f"u = tile_map(squash, {self.square()})",
            f"u = tile_map(squash, {self.square()})",
            "t = tile_map(squash, tile_matmul(u, t) + t)",
            "t = tile_map(pieces, t, t[::-1, :])",
            f"tile_assign(t[{self.rng.randrange(4)}], tile({own}))",
            "tile_assign(u, u[:3, 1:], (1, 0))",
            f"tile_scatter_add(u, m, {self.index(4)}, 0.1 * {own}, {self.condition(0)})",
            f"v1 = squash({self.pick('tile_sum', 'tile_max', 'tile_min')}(tile({own}))[0])",
            f"v2 = untile(t)[m] * u[{self.index(4)}, m]",
            "tile_atomic_add(sums, u[2], n)",
        ]
        return Statement(self.pick(*forms))

    def together(self, depth):
        """A statement that each thread of a block reaches, as often as the others."""
        chance = self.rng.random()
        if chance < 0.25 and depth < 2:
            self.names += 1
            heads = [f"for j{self.names} in 0..{limit}" for limit in ("2", "n", "5 * n")]
            head = self.pick(*heads, "if n % 2 == 0", "if u[1, 2] > 0.1")
            body = tuple(self.together(depth + 1) for _ in range(self.rng.randint(1, 3)))
            return Statement(f"{head} {{%s}}", (body,))
        return self.statement(depth + 1) if chance > 0.8 and not depth else self.collective()

    def kernel(self):
        body = [self.together(0) for _ in range(self.rng.randint(3, 6))]
        return (Statement(DECLARATIONS), *body, Statement(RESULTS))
