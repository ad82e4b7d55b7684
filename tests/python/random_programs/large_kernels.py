"""Random kernels with calls that stay calls, a large local array and a large matrix."""

from random_programs.kernels import LARGE, ROWS, KernelMaker, Statement

CALLS = 10  # of `stir`, which is enough for them to share a function


class LargeKernelMaker(KernelMaker):
    def variable(self):
        return self.pick(super().variable, super().variable, self.large_cell)

    def large_cell(self):
        """Few enough different cells that statements meet in them."""
        return self.pick(
            lambda: f"big[{self.whole()} * 7 % {LARGE}]",
            lambda: f"wide[{self.whole()} % {ROWS}, {self.index(2)}]",
        )

    def calls(self):
        text = "\n".join(
            f"p = stir(p, {self.pick('v0', 'v1', 's')}, other, i, {self.index(4)})"
            for _ in range(CALLS)
        )
        return Statement(text)

    def whole_matrix(self):
        return Statement(
            self.pick(
                f"wide = 0.7 * wide + outer(wide[1], wide[{self.index(ROWS)}]) * 0.01",
                f"wide[{self.index(ROWS)}] = 0.05 * (wide * wide[0])",
                "wide = transpose(wide)",
            )
        )

    def sweep(self):
        self.names += 1
        j, k = f"j{self.names}", f"k{self.names}"
        limit = self.pick("20", "3 * n", "i % 9")
        return Statement(f"""for {j} in 1..{limit} {{
    var sum = v0
    for {k} in 0..{j} {{ sum += 0.2 * big[{k}] * big[{j} - {k}] }}
    big[{j}] = squash(sum)
    v1 = 0.9 * v1 + 0.1 * big[{j}]
}}""")

    def statement(self, depth):
        if self.rng.random() < 0.25:
            return self.pick(self.whole_matrix, self.sweep)
        return super().statement(depth)

    def kernel(self):
        start = Statement(f"big[0] = v1\nwide = mat<{ROWS}, {ROWS}, typeof(s)>(0.1 * v0)")
        calls = self.calls()
        if self.rng.random() < 0.5:
            calls = Statement(f"if {self.condition()} {{%s}}", ((calls,),))
        end = Statement("v2 += big[7] + 0.1 * wide[m, 0]")
        return (start, *self.block(), calls, *self.block(1), end)
