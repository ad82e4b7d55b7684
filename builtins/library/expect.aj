// Checks
//
// A check that fails prints a line to the standard output, and the kernel goes on. To make the
// launch fail, use `assert`.

// Checks that `a` equals `b`.
func expect_eq(a, b) {
    if a != b { printf("expect_eq failed: %v is not %v\n", a, b) }
}

// Checks that `a` differs from `b`.
func expect_neq(a, b) {
    if a == b { printf("expect_neq failed: both are %v\n", a) }
}

// Checks that each component of `a` is within `tolerance` of that of `b`. NaN is near only to NaN.
func expect_near(a: T, b: T, tolerance = 1e-6) {
    let ours = _components(a)
    let theirs = _components(b)
    var near = true
    static for k in 0..len(ours) {
        let x = ours[k]
        let y = theirs[k]
        near &= (abs(x - y) <= tolerance) | _is_same(x, y)
    }
    if not near { printf("expect_near failed: %v is not within %v of %v\n", a, tolerance, b) }
}

func _is_same(x: T, y: T) -> bool {
    return (x == y) | (isnan(x) & isnan(y))
}
