# Written by tools/generate_builtins.py from builtins/. Do not edit.

# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-cannot-match"
from typing import Any, overload

def abs(x: Any) -> Any:
    """The absolute value. Its gradient at zero is zero.

        abs(x: T) -> T where T: Scalar
    """

def acos(x: Any) -> Any:
    """The angle in [0, pi] whose cosine is `x`. An `x` outside [-1, 1] counts as the nearer end.

        acos(x: T) -> T where T: Float
    """

def add(a: Any, b: Any) -> Any:
    """`a + b`.

        add(a, b)
    """

def argmax(a: Any) -> Any:
    """The index of the first greatest component that is not NaN, or 0 if all are NaN.

        argmax(a: vec<N, Scalar>) -> u32
    """

def argmin(a: Any) -> Any:
    """The index of the first least component that is not NaN, or 0 if all are NaN.

        argmin(a: vec<N, Scalar>) -> u32
    """

def asin(x: Any) -> Any:
    """The angle in [-pi/2, pi/2] whose sine is `x`. An `x` outside [-1, 1] counts as the nearer
    end.

        asin(x: T) -> T where T: Float
    """

def atan(x: Any) -> Any:
    """The angle in [-pi/2, pi/2] whose tangent is `x`.

        atan(x: T) -> T where T: Float
    """

def atan2(y: Any, x: Any) -> Any:
    """The angle in [-pi, pi] from the x axis to the point (x, y).

        atan2(y: T, x: T) -> T where T: Float
    """

@overload
def atomic_add(arr: Any, i: Any, value: Any) -> Any:
    """Adds `value` to the element.

        atomic_add(arr, i, value)
        atomic_add(arr, i, j, value)
        atomic_add(arr, i, j, k, value)
        atomic_add(arr, i, j, k, l, value)
    """

@overload
def atomic_add(arr: Any, i: Any, j: Any, value: Any) -> Any: ...

@overload
def atomic_add(arr: Any, i: Any, j: Any, k: Any, value: Any) -> Any: ...

@overload
def atomic_add(arr: Any, i: Any, j: Any, k: Any, l: Any, value: Any) -> Any: ...

@overload
def atomic_and(arr: Any, i: Any, value: Any) -> Any:
    """Clears the bits of the element that are clear in `value`.

        atomic_and(arr, i, value)
        atomic_and(arr, i, j, value)
        atomic_and(arr, i, j, k, value)
        atomic_and(arr, i, j, k, l, value)
    """

@overload
def atomic_and(arr: Any, i: Any, j: Any, value: Any) -> Any: ...

@overload
def atomic_and(arr: Any, i: Any, j: Any, k: Any, value: Any) -> Any: ...

@overload
def atomic_and(arr: Any, i: Any, j: Any, k: Any, l: Any, value: Any) -> Any: ...

@overload
def atomic_cas(arr: Any, i: Any, compare: Any, value: Any) -> Any:
    """Replaces the element with `value`, if its bits are those of `compare`.

        atomic_cas(arr, i, compare, value)
        atomic_cas(arr, i, j, compare, value)
        atomic_cas(arr, i, j, k, compare, value)
        atomic_cas(arr, i, j, k, l, compare, value)
    """

@overload
def atomic_cas(arr: Any, i: Any, j: Any, compare: Any, value: Any) -> Any: ...

@overload
def atomic_cas(arr: Any, i: Any, j: Any, k: Any, compare: Any, value: Any) -> Any: ...

@overload
def atomic_cas(arr: Any, i: Any, j: Any, k: Any, l: Any, compare: Any, value: Any) -> Any: ...

@overload
def atomic_exch(arr: Any, i: Any, value: Any) -> Any:
    """Replaces the element with `value`.

        atomic_exch(arr, i, value)
        atomic_exch(arr, i, j, value)
        atomic_exch(arr, i, j, k, value)
        atomic_exch(arr, i, j, k, l, value)
    """

@overload
def atomic_exch(arr: Any, i: Any, j: Any, value: Any) -> Any: ...

@overload
def atomic_exch(arr: Any, i: Any, j: Any, k: Any, value: Any) -> Any: ...

@overload
def atomic_exch(arr: Any, i: Any, j: Any, k: Any, l: Any, value: Any) -> Any: ...

@overload
def atomic_max(arr: Any, i: Any, value: Any) -> Any:
    """Raises the element to `value`, if that is greater.

        atomic_max(arr, i, value)
        atomic_max(arr, i, j, value)
        atomic_max(arr, i, j, k, value)
        atomic_max(arr, i, j, k, l, value)
    """

@overload
def atomic_max(arr: Any, i: Any, j: Any, value: Any) -> Any: ...

@overload
def atomic_max(arr: Any, i: Any, j: Any, k: Any, value: Any) -> Any: ...

@overload
def atomic_max(arr: Any, i: Any, j: Any, k: Any, l: Any, value: Any) -> Any: ...

@overload
def atomic_min(arr: Any, i: Any, value: Any) -> Any:
    """Lowers the element to `value`, if that is less.

        atomic_min(arr, i, value)
        atomic_min(arr, i, j, value)
        atomic_min(arr, i, j, k, value)
        atomic_min(arr, i, j, k, l, value)
    """

@overload
def atomic_min(arr: Any, i: Any, j: Any, value: Any) -> Any: ...

@overload
def atomic_min(arr: Any, i: Any, j: Any, k: Any, value: Any) -> Any: ...

@overload
def atomic_min(arr: Any, i: Any, j: Any, k: Any, l: Any, value: Any) -> Any: ...

@overload
def atomic_or(arr: Any, i: Any, value: Any) -> Any:
    """Sets the bits of the element that are set in `value`.

        atomic_or(arr, i, value)
        atomic_or(arr, i, j, value)
        atomic_or(arr, i, j, k, value)
        atomic_or(arr, i, j, k, l, value)
    """

@overload
def atomic_or(arr: Any, i: Any, j: Any, value: Any) -> Any: ...

@overload
def atomic_or(arr: Any, i: Any, j: Any, k: Any, value: Any) -> Any: ...

@overload
def atomic_or(arr: Any, i: Any, j: Any, k: Any, l: Any, value: Any) -> Any: ...

@overload
def atomic_sub(arr: Any, i: Any, value: Any) -> Any:
    """Subtracts `value` from the element.

        atomic_sub(arr, i, value)
        atomic_sub(arr, i, j, value)
        atomic_sub(arr, i, j, k, value)
        atomic_sub(arr, i, j, k, l, value)
    """

@overload
def atomic_sub(arr: Any, i: Any, j: Any, value: Any) -> Any: ...

@overload
def atomic_sub(arr: Any, i: Any, j: Any, k: Any, value: Any) -> Any: ...

@overload
def atomic_sub(arr: Any, i: Any, j: Any, k: Any, l: Any, value: Any) -> Any: ...

@overload
def atomic_xor(arr: Any, i: Any, value: Any) -> Any:
    """Flips the bits of the element that are set in `value`.

        atomic_xor(arr, i, value)
        atomic_xor(arr, i, j, value)
        atomic_xor(arr, i, j, k, value)
        atomic_xor(arr, i, j, k, l, value)
    """

@overload
def atomic_xor(arr: Any, i: Any, j: Any, value: Any) -> Any: ...

@overload
def atomic_xor(arr: Any, i: Any, j: Any, k: Any, value: Any) -> Any: ...

@overload
def atomic_xor(arr: Any, i: Any, j: Any, k: Any, l: Any, value: Any) -> Any: ...

def bit_and(a: Any, b: Any) -> Any:
    """`a & b`.

        bit_and(a, b)
    """

def bit_count(x: Any) -> Any:
    """How many of the bits of `x` are set.

        bit_count(x: T) -> i32 where T: Int
    """

def bit_or(a: Any, b: Any) -> Any:
    """`a | b`.

        bit_or(a, b)
    """

def bit_xor(a: Any, b: Any) -> Any:
    """`a ^ b`.

        bit_xor(a, b)
    """

def block_barrier() -> Any:
    """Waits for the block's other threads, and makes what they wrote to arrays visible.

        block_barrier()
    """

def block_dim() -> Any:
    """How many threads a block has. It is a constant.

        block_dim()
    """

def block_thread() -> Any:
    """This thread's number within its block.

        block_thread()
    """

@overload
def bsr_block_index(row: Any, col: Any, bsr_offsets: Any, bsr_columns: Any) -> Any:
    """The slot of the block at `row` and `col`, or -1 if the matrix does not store it.

        bsr_block_index(row: i32, col: i32, bsr_offsets: i32[], bsr_columns: i32[]) -> i32

    The same for padded rows.

        bsr_block_index(row: i32, col: i32, bsr_offsets: i32[], bsr_columns: i32[], bsr_row_counts: i32[]) -> i32
    """

@overload
def bsr_block_index(row: Any, col: Any, bsr_offsets: Any, bsr_columns: Any, bsr_row_counts: Any) -> Any: ...

@overload
def bsr_row_index(offsets: Any, row_count: Any, block_index: Any) -> Any:
    """The row that holds slot `block_index` of a matrix in block sparse rows, or -1 if none does.

        bsr_row_index(offsets: i32[], row_count: i32, block_index: i32) -> i32

    The same for padded rows, whose spare slots are in no row. Empty `row_counts` mean compact
    rows.

        bsr_row_index(offsets: i32[], row_count: i32, block_index: i32, row_counts: i32[]) -> i32
    """

@overload
def bsr_row_index(offsets: Any, row_count: Any, block_index: Any, row_counts: Any) -> Any: ...

def bvh_get_group_root(id: Any, group: Any) -> Any:
    """The `root` that confines a query to the items of `group`. If there are none, it is -1, which
    stands for all items.

        bvh_get_group_root(id: u64, group: i32) -> i32
    """

def bvh_query_aabb(id: Any, low: Any, high: Any, root: Any = ...) -> Any:
    """Starts a query for the box from `low` to `high`.

        bvh_query_aabb(id: u64, low: vec3, high: vec3, root: i32 = -1) -> BvhQuery
    """

def bvh_query_aabb_tiled(id: Any, low: Any, high: Any) -> Any:
    """The same as `tile_bvh_query_aabb`.

        bvh_query_aabb_tiled(id: u64, low: vec3, high: vec3)
    """

def bvh_query_capsule(id: Any, start: Any, dir: Any, radius: Any, root: Any = ...) -> Any:
    """Starts a ray query in which each box is larger by `radius` on every side. So it lists all
    boxes within `radius` of the ray, and some more near corners.

        bvh_query_capsule(id: u64, start: vec3, dir: vec3, radius: f32, root: i32 = -1) -> BvhQuery
    """

def bvh_query_next(query: Any, index: Any, max_dist: Any = ...) -> Any:
    """Sets `index` to the query's next item, or returns false. A ray or capsule ends at t =
    `max_dist`, which may shrink from call to call.

        bvh_query_next(inout query: BvhQuery, inout index: i32, max_dist: f32 = inf) -> bool
    """

def bvh_query_next_tiled(query: Any) -> Any:
    """The same as `tile_bvh_query_next`.

        bvh_query_next_tiled(inout query: BvhQueryTiled)
    """

def bvh_query_ray(id: Any, start: Any, dir: Any, root: Any = ...) -> Any:
    """Starts a query for the points `start + t * dir` with t >= 0. It also lists a box that the
    ray misses by a millionth of its distance, so rounding never loses one.

        bvh_query_ray(id: u64, start: vec3, dir: vec3, root: i32 = -1) -> BvhQuery
    """

def bvh_query_ray_tiled(id: Any, start: Any, dir: Any) -> Any:
    """The same as `tile_bvh_query_ray`.

        bvh_query_ray_tiled(id: u64, start: vec3, dir: vec3)
    """

def bvh_query_sphere(id: Any, center: Any, radius: Any, root: Any = ...) -> Any:
    """Starts a query for a sphere. A negative radius counts as 0.

        bvh_query_sphere(id: u64, center: vec3, radius: f32, root: i32 = -1) -> BvhQuery
    """

def cast(a: Any, dtype: Any) -> Any:
    """The bits of `a`, read as `dtype`, which has the same size.

        cast(a, dtype)
    """

def cbrt(x: Any) -> Any:
    """The cube root.

        cbrt(x: T) -> T where T: Float
    """

def ceil(x: Any) -> Any:
    """The least whole number that is not below `x`.

        ceil(x: T) -> T where T: Float
    """

def cholesky(a: Any) -> Any:
    """The lower triangular `L` of `a = L @ transpose(L)`, from the lower triangle of `a`. It has a
    NaN or an infinity, or a zero on its diagonal, unless `a` is positive definite.

        cholesky(a: mat<N, N, T>) -> mat<N, N, T> where T: Float
    """

def clamp(x: Any, low: Any, high: Any) -> Any:
    """`x`, limited to [low, high]: `min(max(low, x), high)`.

        clamp(x: T, low: T, high: T) -> T where T: Scalar
    """

def closest_point_edge_edge(p1: Any, q1: Any, p2: Any, q2: Any, epsilon: Any) -> Any:
    """The closest points of the segments from `p1` to `q1` and from `p2` to `q2`, as a vector: how
    far along each segment, from 0 to 1, and the distance between them. A segment whose squared
    length is at most `epsilon` counts as its start.

        closest_point_edge_edge(p1: vec<3, T>, q1: vec<3, T>, p2: vec<3, T>, q2: vec<3, T>, epsilon: T) -> vec<3, T> where T: Float
    """

def copysign(x: Any, y: Any) -> Any:
    """The size of `x` with the sign of `y`.

        copysign(x: T, y: T) -> T where T: Float
    """

def cos(x: Any) -> Any:
    """The cosine of an angle in radians.

        cos(x: T) -> T where T: Float
    """

def cosh(x: Any) -> Any:
    """The hyperbolic cosine.

        cosh(x: T) -> T where T: Float
    """

def cross(a: Any, b: Any) -> Any:
    """The cross product.

        cross(a: vec<3, T>, b: vec<3, T>) -> vec<3, T> where T: Scalar
    """

@overload
def curlnoise(state: Any, xy: Any, octaves: Any = ..., lacunarity: Any = ..., gain: Any = ...) -> Any:
    """A flow without divergence, made from the curl of gradient noise. It sums `octaves` layers,
    each `lacunarity` times as fine and `gain` times as strong as the last. A fourth coordinate
    is time.

        curlnoise(state: u32, xy: vec2, octaves: Int = 1, lacunarity: f32 = 2.0, gain: f32 = 0.5) -> vec2
        curlnoise(state: u32, xyz: vec3, octaves: Int = 1, lacunarity: f32 = 2.0, gain: f32 = 0.5) -> vec3
        curlnoise(state: u32, xyzt: vec4, octaves: Int = 1, lacunarity: f32 = 2.0, gain: f32 = 0.5) -> vec3
    """

@overload
def curlnoise(state: Any, xyz: Any, octaves: Any = ..., lacunarity: Any = ..., gain: Any = ...) -> Any: ...

@overload
def curlnoise(state: Any, xyzt: Any, octaves: Any = ..., lacunarity: Any = ..., gain: Any = ...) -> Any: ...

def cw_div(a: Any, b: Any) -> Any:
    """The quotients of matching components.

        cw_div(a: vec<N, T>, b: vec<N, T>) -> vec<N, T>
        cw_div(a: mat<R, C, T>, b: mat<R, C, T>) -> mat<R, C, T>
    """

def cw_mul(a: Any, b: Any) -> Any:
    """The products of matching components.

        cw_mul(a: vec<N, T>, b: vec<N, T>) -> vec<N, T>
        cw_mul(a: mat<R, C, T>, b: mat<R, C, T>) -> mat<R, C, T>
    """

def ddot(a: Any, b: Any) -> Any:
    """The sum of the products of matching entries.

        ddot(a: mat<R, C, T>, b: mat<R, C, T>) -> T where T: Scalar
    """

def degrees(x: Any) -> Any:
    """The angle `x`, converted from radians to degrees.

        degrees(x: T) -> T where T: Float
    """

def determinant(a: Any) -> Any:
    """The determinant, for 2 to 4 rows.

        determinant(a: mat<N, N, T>) -> T where T: Scalar, N >= 2, N <= 4
    """

def diag(vec: Any) -> Any:
    """The square matrix with `vec` on its diagonal, and zero elsewhere.

        diag(vec: vec<N, T>) -> mat<N, N, T>
    """

def div(a: Any, b: Any) -> Any:
    """`a / b`, where at least one is a scalar. A quotient of integers is truncated.

        div(a, b)
    """

def div_approx(a: Any, b: Any) -> Any:
    """`a / b`. It is exact on every device.

        div_approx(a, b)
    """

def dot(a: Any, b: Any) -> Any:
    """The sum of the products of matching components.

        dot(a: vec<N, T>, b: vec<N, T>) -> T where T: Scalar
        dot(a: quat<T>, b: quat<T>) -> T
    """

@overload
def eig3(A: Any) -> Any:
    """The decomposition `A = Q * diag(d) * transpose(Q)` of a symmetric matrix, as `Q, d`. `Q` is
    a rotation whose columns are eigenvectors, and `d` has their eigenvalues, in no set order.
    Of any other matrix, the symmetric part is taken.

        eig3(A: mat<3, 3, T>) where T: Float
        eig3(A: mat<3, 3, T>, inout Q: mat<3, 3, T>, inout d: vec<3, T>)
    """

@overload
def eig3(A: Any, Q: Any, d: Any) -> Any: ...

def erf(x: Any) -> Any:
    """The error function.

        erf(x: T) -> T where T: Float
    """

def erfc(x: Any) -> Any:
    """`1 - erf(x)`, accurate also where that is tiny.

        erfc(x: T) -> T where T: Float
    """

def erfcinv(x: Any) -> Any:
    """The inverse of `erfc`, for `x` in [0, 2].

        erfcinv(x: T) -> T where T: Float
    """

def erfinv(x: Any) -> Any:
    """The inverse of `erf`, for `x` in [-1, 1].

        erfinv(x: T) -> T where T: Float
    """

def exp(x: Any) -> Any:
    """e to the power `x`.

        exp(x: T) -> T where T: Float
    """

def expect_eq(a: Any, b: Any) -> Any:
    """Checks that `a` equals `b`.

        expect_eq(a, b)
    """

def expect_near(a: Any, b: Any, tolerance: Any = ...) -> Any:
    """Checks that each component of `a` is within `tolerance` of that of `b`. NaN is near only to
    NaN.

        expect_near(a: T, b: T, tolerance = 1e-6)
    """

def expect_neq(a: Any, b: Any) -> Any:
    """Checks that `a` differs from `b`.

        expect_neq(a, b)
    """

def expm1(x: Any) -> Any:
    """`exp(x) - 1`, with all its digits near zero.

        expm1(x: T) -> T where T: Float
    """

def floor(x: Any) -> Any:
    """The greatest whole number that is not above `x`.

        floor(x: T) -> T where T: Float
    """

def floordiv(a: Any, b: Any) -> Any:
    """`a / b`, rounded down: `a ~/ b` in kernel IR and `a // b` in Python.

        floordiv(a, b)
    """

def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once.

        fma(a: T, b: T, c: T) -> T where T: Float
    """

def frac(x: Any) -> Any:
    """The part of `x` after the point, with the sign of `x`: `x - trunc(x)`.

        frac(x: T) -> T where T: Float
    """

def get_diag(mat: Any) -> Any:
    """The diagonal of a square matrix.

        get_diag(mat: mat<N, N, T>) -> vec<N, T>
    """

def hash_grid_point_id(id: Any, index: Any) -> Any:
    """The point at position `index` when they are sorted by cell, or -1 if the grid has none.
    Threads that take their points in this order share most of their neighbours, which is much
    faster.

        hash_grid_point_id(id: u64, index: i32) -> i32
    """

@overload
def hash_grid_query(id: Any, point: Any, max_dist: Any) -> Any:
    """Starts a search for the points within `max_dist` of `point`. It gives each of them once, and
    also the others in the same cells, so test the distance. With `group`, it gives only that
    group's points, if the grid was built with groups. `for index in query` loops over them.

        hash_grid_query(id: u64, point: vec<3, T>, max_dist: T) -> HashGridQuery where T: Float
        hash_grid_query(id: u64, point: vec<3, T>, max_dist: T, group: i32) -> HashGridQuery where T: Float
    """

@overload
def hash_grid_query(id: Any, point: Any, max_dist: Any, group: Any) -> Any: ...

def hash_grid_query_next(query: Any, index: Any) -> Any:
    """Sets `index` to the query's next point, as an index into the array that the grid was built
    from. When there are no more it gives false, and leaves `index` as it is.

        hash_grid_query_next(inout query: HashGridQuery, inout index: i32) -> bool
    """

def hypot(a: Any, b: Any) -> Any:
    """`sqrt(a * a + b * b)`, with no overflow or underflow on the way.

        hypot(a: T, b: T) -> T where T: Float
    """

def identity(n: Any, dtype: Any = ...) -> Any:
    """The `n` by `n` identity matrix.

        identity(n, dtype = f32)
    """

def intersect_tri_tri(v0: Any, v1: Any, v2: Any, u0: Any, u1: Any, u2: Any) -> Any:
    """1 if the triangles `v0, v1, v2` and `u0, u1, u2` overlap or touch, else 0. They may lie in
    one plane, and may have no area.

        intersect_tri_tri(v0: vec<3, T>, v1: vec<3, T>, v2: vec<3, T>, u0: vec<3, T>, u1: vec<3, T>, u2: vec<3, T>) -> i32 where T: Float
    """

def inverse(a: Any) -> Any:
    """The inverse, for 2 to 4 rows. It is zero if the determinant is zero.

        inverse(a: mat<N, N, T>) -> mat<N, N, T> where T: Float, N >= 2, N <= 4
    """

def inverse_approx(a: Any) -> Any:
    """The same as `inverse(a)`, on every device.

        inverse_approx(a: mat<N, N, T>) -> mat<N, N, T> where T: Float, N >= 2, N <= 4
    """

def invert(a: Any) -> Any:
    """`~a`: each bit, flipped.

        invert(a)
    """

def isfinite(a: Any) -> Any:
    """Whether `a`, and each of its components, is neither infinite nor NaN.

        isfinite(a) -> bool
    """

def isinf(a: Any) -> Any:
    """Whether `a`, or any of its components, is infinite.

        isinf(a) -> bool
    """

def isnan(a: Any) -> Any:
    """Whether `a`, or any of its components, is NaN.

        isnan(a) -> bool
    """

def iter_next(query: Any, index: Any) -> Any:
    """The step that `for index in query` takes: the same as that kind of query's own next
    function.

        iter_next(inout query: HashGridQuery, inout index: i32) -> bool

    Makes `for index in query` take the steps of `bvh_query_next`.

        iter_next(inout query: BvhQuery, inout index: i32) -> bool

    Makes `for index in query` take the steps of `mesh_query_next`.

        iter_next(inout query: MeshQuery, inout index: i32) -> bool
    """

def len(a: Any) -> Any:
    """The number of components of a vector, quaternion, transform or tuple, of rows of a matrix,
    or of elements along an array's first axis.

        len(a)
    """

def length(a: Any) -> Any:
    """The Euclidean length. Its gradient at zero is zero.

        length(a: vec<N, T>) -> T where T: Float
        length(a: quat<T>) -> T
    """

def length_sq(a: Any) -> Any:
    """The squared length: `dot(a, a)`.

        length_sq(a: vec<N, T>) -> T where T: Scalar
        length_sq(a: quat<T>) -> T
    """

def lerp(a: Any, b: Any, t: Any) -> Any:
    """`a` at `t` = 0, `b` at `t` = 1, and the straight line through them elsewhere. `a` and `b`
    are floats, vectors, matrices, quaternions or transforms.

        lerp(a, b, t)
    """

def lgamma(x: Any) -> Any:
    """The logarithm of the size of the gamma function. It is infinite at 0, -1, -2 and so on.

        lgamma(x: T) -> T where T: Float
    """

def log(x: Any) -> Any:
    """The natural logarithm.

        log(x: T) -> T where T: Float
    """

def log10(x: Any) -> Any:
    """The logarithm to base 10.

        log10(x: T) -> T where T: Float
    """

def log1p(x: Any) -> Any:
    """`log(1 + x)`, with all its digits near zero.

        log1p(x: T) -> T where T: Float
    """

def log2(x: Any) -> Any:
    """The logarithm to base 2.

        log2(x: T) -> T where T: Float
    """

@overload
def lower_bound(arr: Any, value: Any) -> Any:
    """The index of the first element that is not less than `value`, in an array sorted upwards or
    in its part [arr_begin, arr_end). If all are less, it is the last index.

        lower_bound(arr: T[], value: T) -> i32 where T: Scalar
        lower_bound(arr: T[], arr_begin: i32, arr_end: i32, value: T) -> i32 where T: Scalar
    """

@overload
def lower_bound(arr: Any, arr_begin: Any, arr_end: Any, value: Any) -> Any: ...

def lshift(a: Any, b: Any) -> Any:
    """`a << b`. The count is taken modulo the number of bits.

        lshift(a, b)
    """

def matmul(a: Any, b: Any) -> Any:
    """`a @ b`: the matrix product, as `mul` gives it.

        matmul(a: mat<R, C, T>, b: vec<C, T>) -> vec<R, T> where T: Scalar
        matmul(a: vec<R, T>, b: mat<R, C, T>) -> vec<C, T> where T: Scalar
        matmul(a: mat<R, K, T>, b: mat<K, C, T>) -> mat<R, C, T> where T: Scalar
    """

def matrix_from_cols(*columns: Any) -> Any:
    """The matrix whose columns are the vectors given.

        matrix_from_cols(*columns)
    """

def matrix_from_rows(*rows: Any) -> Any:
    """The matrix whose rows are the vectors given.

        matrix_from_rows(*rows)
    """

@overload
def max(a: Any, b: Any) -> Any:
    """The greatest value, ignoring any that is NaN. A tie splits the gradient evenly. `values` are
    three or more scalars.

        max(a: T, b: T) -> T where T: Scalar
        max(*values: T) -> T where T: Scalar

    The greatest component of `a` that is not NaN. Tied components share the gradient evenly.

        max(a: vec<N, T>) -> T where T: Scalar
    """

@overload
def max(*values: Any) -> Any: ...

@overload
def max(a: Any) -> Any: ...

def mesh_eval_face_normal(id: Any, face: Any) -> Any:
    """The unit normal on the side from which the face's corners run anticlockwise, or zero if the
    face has no area.

        mesh_eval_face_normal(id: u64, face: i32) -> vec3
    """

def mesh_eval_position(id: Any, face: Any, bary_u: Any, bary_v: Any) -> Any:
    """The position of a point on a face.

        mesh_eval_position(id: u64, face: i32, bary_u: f32, bary_v: f32) -> vec3
    """

def mesh_eval_velocity(id: Any, face: Any, bary_u: Any, bary_v: Any) -> Any:
    """The velocity of a point on a face, or zero for a mesh without velocities.

        mesh_eval_velocity(id: u64, face: i32, bary_u: f32, bary_v: f32) -> vec3
    """

def mesh_get(id: Any) -> Any:
    """A struct with the mesh's arrays `points`, `velocities` and `indices`.

        mesh_get(id: u64)
    """

def mesh_get_bvh(id: Any) -> Any:
    """The id of the mesh's tree, for the `bvh_` functions. Its items are the faces.

        mesh_get_bvh(id: u64) -> u64
    """

def mesh_get_group_root(id: Any, group: Any) -> Any:
    """The `root` that confines a ray to the faces of `group`. If there are none, it is -1, which
    stands for all faces.

        mesh_get_group_root(id: u64, group: i32) -> i32
    """

def mesh_get_index(id: Any, index: Any) -> Any:
    """`indices[index]`: corner k of face f has the index `3 * f + k`.

        mesh_get_index(id: u64, index: i32) -> i32
    """

def mesh_get_point(id: Any, index: Any) -> Any:
    """`points[indices[index]]`.

        mesh_get_point(id: u64, index: i32) -> vec3
    """

def mesh_get_velocity(id: Any, index: Any) -> Any:
    """`velocities[indices[index]]`, or zero for a mesh without velocities.

        mesh_get_velocity(id: u64, index: i32) -> vec3
    """

def mesh_query_aabb(id: Any, low: Any, high: Any) -> Any:
    """Starts a query for the faces whose bounding boxes meet the box from `low` to `high`.

        mesh_query_aabb(id: u64, low: vec3, high: vec3) -> MeshQuery
    """

def mesh_query_aabb_next(query: Any, index: Any) -> Any:
    """Another name for `mesh_query_next`.

        mesh_query_aabb_next(inout query: MeshQuery, inout index: i32) -> bool
    """

def mesh_query_aabb_next_tiled(query: Any) -> Any:
    """The same as `tile_mesh_query_aabb_next`.

        mesh_query_aabb_next_tiled(inout query: MeshQueryAABBTiled)
    """

def mesh_query_aabb_tiled(id: Any, low: Any, high: Any) -> Any:
    """The same as `tile_mesh_query_aabb`.

        mesh_query_aabb_tiled(id: u64, low: vec3, high: vec3)
    """

@overload
def mesh_query_furthest_point_no_sign(id: Any, point: Any, min_dist: Any) -> Any:
    """The mesh's furthest point that is further than `min_dist`, with a `sign` of 0.

        mesh_query_furthest_point_no_sign(id: u64, point: vec3, min_dist: f32) -> MeshQueryPoint
        mesh_query_furthest_point_no_sign(id: u64, point: vec3, min_dist: f32, inout face: i32, inout bary_u: f32, inout bary_v: f32) -> bool
    """

@overload
def mesh_query_furthest_point_no_sign(id: Any, point: Any, min_dist: Any, face: Any, bary_u: Any, bary_v: Any) -> Any: ...

def mesh_query_next(query: Any, index: Any) -> Any:
    """Sets `index` to the query's next face, or returns false.

        mesh_query_next(inout query: MeshQuery, inout index: i32) -> bool
    """

@overload
def mesh_query_point(id: Any, point: Any, max_dist: Any) -> Any:
    """The closest point. `point` is inside if most of the rays along the three axes leave the mesh
    more often than they enter it.

        mesh_query_point(id: u64, point: vec3, max_dist: f32) -> MeshQueryPoint
        mesh_query_point(id: u64, point: vec3, max_dist: f32, inout inside: f32, inout face: i32, inout bary_u: f32, inout bary_v: f32) -> bool
    """

@overload
def mesh_query_point(id: Any, point: Any, max_dist: Any, inside: Any, face: Any, bary_u: Any, bary_v: Any) -> Any: ...

@overload
def mesh_query_point_no_sign(id: Any, point: Any, max_dist: Any) -> Any:
    """The mesh's closest point that is nearer than `max_dist`, with a `sign` of 0.

        mesh_query_point_no_sign(id: u64, point: vec3, max_dist: f32) -> MeshQueryPoint
        mesh_query_point_no_sign(id: u64, point: vec3, max_dist: f32, inout face: i32, inout bary_u: f32, inout bary_v: f32) -> bool
    """

@overload
def mesh_query_point_no_sign(id: Any, point: Any, max_dist: Any, face: Any, bary_u: Any, bary_v: Any) -> Any: ...

@overload
def mesh_query_point_sign_normal(id: Any, point: Any, max_dist: Any, epsilon: Any = ...) -> Any:
    """The closest point. `point` is inside if it is behind the normal there: at an edge or corner,
    the sum of the faces' normals weighted by their angles. `epsilon` has no effect.

        mesh_query_point_sign_normal(id: u64, point: vec3, max_dist: f32, epsilon: f32 = 0.001) -> MeshQueryPoint
        mesh_query_point_sign_normal(id: u64, point: vec3, max_dist: f32, inout inside: f32, inout face: i32, inout bary_u: f32, inout bary_v: f32, epsilon: f32 = 0.001) -> bool
    """

@overload
def mesh_query_point_sign_normal(id: Any, point: Any, max_dist: Any, inside: Any, face: Any, bary_u: Any, bary_v: Any, epsilon: Any = ...) -> Any: ...

@overload
def mesh_query_point_sign_parity(id: Any, point: Any, max_dist: Any, n_sample: Any = ..., perturbation_scale: Any = ...) -> Any:
    """The closest point. `point` is inside if at least half of `n_sample` rays cross an odd number
    of faces. Each goes along (1, 1, 1), plus a fixed offset of up to `perturbation_scale` on
    each axis.

        mesh_query_point_sign_parity(id: u64, point: vec3, max_dist: f32, n_sample: i32 = 1, perturbation_scale: f32 = 0.1) -> MeshQueryPoint
        mesh_query_point_sign_parity(id: u64, point: vec3, max_dist: f32, inout inside: f32, inout face: i32, inout bary_u: f32, inout bary_v: f32, n_sample: i32 = 1, perturbation_scale: f32 = 0.1) -> bool
    """

@overload
def mesh_query_point_sign_parity(id: Any, point: Any, max_dist: Any, inside: Any, face: Any, bary_u: Any, bary_v: Any, n_sample: Any = ..., perturbation_scale: Any = ...) -> Any: ...

@overload
def mesh_query_point_sign_winding_number(id: Any, point: Any, max_dist: Any, accuracy: Any = ..., threshold: Any = ...) -> Any:
    """The closest point. `point` is inside if the mesh's winding number there is above
    `threshold`. Faces are taken together from `accuracy` times their joint radius away. For a
    mesh made without `support_winding_number`, this is `mesh_query_point`.

        mesh_query_point_sign_winding_number(id: u64, point: vec3, max_dist: f32, accuracy: f32 = 2.0, threshold: f32 = 0.5) -> MeshQueryPoint
        mesh_query_point_sign_winding_number(id: u64, point: vec3, max_dist: f32, inout inside: f32, inout face: i32, inout bary_u: f32, inout bary_v: f32, accuracy: f32 = 2.0, threshold: f32 = 0.5) -> bool
    """

@overload
def mesh_query_point_sign_winding_number(id: Any, point: Any, max_dist: Any, inside: Any, face: Any, bary_u: Any, bary_v: Any, accuracy: Any = ..., threshold: Any = ...) -> Any: ...

@overload
def mesh_query_ray(id: Any, start: Any, dir: Any, max_t: Any, root: Any = ...) -> Any:
    """The first hit with t < `max_t`, as a struct. If `result` is true, it has the `face`, `t`,
    the point's `u` and `v`, the face's unit `normal`, and a `sign` of 1 on the normal's side
    and -1 on the other. Else all are zero. The second form sets its arguments, and only on a
    hit.

        mesh_query_ray(id: u64, start: vec3, dir: vec3, max_t: f32, root: i32 = -1) -> MeshQueryRay
        mesh_query_ray(id: u64, start: vec3, dir: vec3, max_t: f32, inout t: f32, inout bary_u: f32, inout bary_v: f32, inout sign: f32, inout normal: vec3, inout face: i32, root: i32 = -1) -> bool
    """

@overload
def mesh_query_ray(id: Any, start: Any, dir: Any, max_t: Any, t: Any, bary_u: Any, bary_v: Any, sign: Any, normal: Any, face: Any, root: Any = ...) -> Any: ...

def mesh_query_ray_anyhit(id: Any, start: Any, dir: Any, max_t: Any, root: Any = ...) -> Any:
    """Whether there is a hit with t < `max_t`. Cheaper than finding the first.

        mesh_query_ray_anyhit(id: u64, start: vec3, dir: vec3, max_t: f32, root: i32 = -1) -> bool
    """

def mesh_query_ray_count_intersections(id: Any, start: Any, dir: Any, root: Any = ...) -> Any:
    """How many faces the ray crosses. A ray through an edge or corner counts as one just beside
    it, so for a closed mesh the number is odd exactly if `start` is inside.

        mesh_query_ray_count_intersections(id: u64, start: vec3, dir: vec3, root: i32 = -1) -> i32
    """

def mesh_query_sphere(id: Any, center: Any, radius: Any) -> Any:
    """Starts a query for the faces that have a point within `radius` of `center`.

        mesh_query_sphere(id: u64, center: vec3, radius: f32) -> MeshQuery
    """

@overload
def min(a: Any, b: Any) -> Any:
    """The least value, ignoring any that is NaN. A tie splits the gradient evenly. `values` are
    three or more scalars.

        min(a: T, b: T) -> T where T: Scalar
        min(*values: T) -> T where T: Scalar

    The least component of `a` that is not NaN. Tied components share the gradient evenly.

        min(a: vec<N, T>) -> T where T: Scalar
    """

@overload
def min(*values: Any) -> Any: ...

@overload
def min(a: Any) -> Any: ...

def mod(a: Any, b: Any) -> Any:
    """`a % b`: the remainder of a truncated division, with the sign of `a`.

        mod(a, b)
    """

def mul(a: Any, b: Any) -> Any:
    """`a * b`, where at least one is a scalar.

        mul(a, b)

    `a * b` with a matrix: the matrix product. A vector is a column on the right, a row on the
    left.

        mul(a: mat<R, C, T>, b: vec<C, T>) -> vec<R, T> where T: Scalar
        mul(a: vec<R, T>, b: mat<R, C, T>) -> vec<C, T> where T: Scalar
        mul(a: mat<R, K, T>, b: mat<K, C, T>) -> mat<R, C, T> where T: Scalar

    `a * b` of quaternions: the rotation `b`, then `a`.

        mul(a: quat<T>, b: quat<T>) -> quat<T>

    `a * b` of transforms: `transform_multiply(a, b)`.

        mul(a: transform<T>, b: transform<T>) -> transform<T>
    """

def neg(x: Any) -> Any:
    """`-x`.

        neg(x)
    """

@overload
def noise(state: Any, x: Any) -> Any:
    """Perlin's gradient noise, in 1 to 4 dimensions.

        noise(state: u32, x: f32) -> f32
        noise(state: u32, xy: vec2) -> f32
        noise(state: u32, xyz: vec3) -> f32
        noise(state: u32, xyzt: vec4) -> f32
    """

@overload
def noise(state: Any, xy: Any) -> Any: ...

@overload
def noise(state: Any, xyz: Any) -> Any: ...

@overload
def noise(state: Any, xyzt: Any) -> Any: ...

def nonzero(x: Any) -> Any:
    """0 if `x` is zero, else 1.

        nonzero(x: T) -> T where T: Scalar
    """

def norm_huber(v: Any, delta: Any = ...) -> Any:
    """Huber's loss: half the squared length up to a length of `delta`, and a straight line beyond.

        norm_huber(v: vec<N, T>, delta: T = 1.0) -> T where T: Float
    """

def norm_l1(v: Any) -> Any:
    """The sum of the absolute values of the components.

        norm_l1(v: vec<N, T>) -> T where T: Scalar
    """

def norm_l2(v: Any) -> Any:
    """The same as `length(v)`.

        norm_l2(v: vec<N, T>) -> T where T: Float
    """

def norm_pseudo_huber(v: Any, delta: Any = ...) -> Any:
    """A length that is smooth at zero: `sqrt(dot(v, v) + delta * delta)`.

        norm_pseudo_huber(v: vec<N, T>, delta: T = 1.0) -> T where T: Float
    """

def normalize(a: Any) -> Any:
    """`a`, scaled to a length of 1. A zero vector stays zero, and a zero quaternion gives the
    identity. An f32 or f64 length that is subnormal counts as zero.

        normalize(a: vec<N, T>) -> vec<N, T> where T: Float
        normalize(a: quat<T>) -> quat<T>
    """

def outer(a: Any, b: Any) -> Any:
    """The matrix whose entry `[i, j]` is `a[i] * b[j]`.

        outer(a: vec<R, T>, b: vec<C, T>) -> mat<R, C, T> where T: Scalar
    """

@overload
def pnoise(state: Any, x: Any, px: Any) -> Any:
    """Gradient noise that repeats, with a whole period along each axis. It does not repeat along
    an axis whose period is not positive.

        pnoise(state: u32, x: f32, px: i32) -> f32
        pnoise(state: u32, xy: vec2, px: i32, py: i32) -> f32
        pnoise(state: u32, xyz: vec3, px: i32, py: i32, pz: i32) -> f32
        pnoise(state: u32, xyzt: vec4, px: i32, py: i32, pz: i32, pt: i32) -> f32
    """

@overload
def pnoise(state: Any, xy: Any, px: Any, py: Any) -> Any: ...

@overload
def pnoise(state: Any, xyz: Any, px: Any, py: Any, pz: Any) -> Any: ...

@overload
def pnoise(state: Any, xyzt: Any, px: Any, py: Any, pz: Any, pt: Any) -> Any: ...

def poisson(state: Any, lam: Any) -> Any:
    """A count from the Poisson distribution with the mean `lam`. It is 0 unless `lam` is positive.

        poisson(inout state: u32, lam: f32) -> u32
    """

def polar2(A: Any) -> Any:
    """The same for a 2 by 2 matrix.

        polar2(A: mat<2, 2, T>) where T: Float
    """

def polar3(A: Any) -> Any:
    """The polar decomposition `A = R * S`, as `R, S`. `R` is the rotation nearest to `A`, and `S`
    is symmetric. Both have derivatives of every order, unless no one rotation is nearest.

        polar3(A: mat<3, 3, T>) where T: Float
    """

def pos(x: Any) -> Any:
    """`+x`, which is `x`.

        pos(x)
    """

def pow(x: Any, y: Any) -> Any:
    """`x ** y`: `x` to the power `y`.

        pow(x: T, y: T) -> T where T: Float
    """

def print(*values: Any) -> Any:
    """Prints the values, separated by spaces, and a newline.

        print(*values)
    """

def printf(fmt: Any, *args: Any) -> Any:
    """Prints as C's printf does. Sizes come from the arguments, and `%v` prints any value.

        printf(fmt, *args)
    """

@overload
def qr3(A: Any) -> Any:
    """The decomposition `A = Q * R`, as `Q, R`. `Q` is a rotation and `R` is upper triangular.
    Only the last entry of its diagonal can be negative.

        qr3(A: mat<3, 3, T>) where T: Float
        qr3(A: mat<3, 3, T>, inout Q: mat<3, 3, T>, inout R: mat<3, 3, T>)
    """

@overload
def qr3(A: Any, Q: Any, R: Any) -> Any: ...

def quat_between_vectors(a: Any, b: Any) -> Any:
    """The shortest rotation that turns the direction of `a` into that of `b`. For opposite
    directions it is half a turn about some axis across them.

        quat_between_vectors(a: vec<3, T>, b: vec<3, T>) -> quat<T> where T: Float
    """

def quat_from_axis_angle(axis: Any, angle: Any) -> Any:
    """The rotation by `angle` about `axis`, which has a length of 1.

        quat_from_axis_angle(axis: vec<3, T>, angle: T) -> quat<T> where T: Float
    """

def quat_from_euler(e: Any, i: Any, j: Any, k: Any) -> Any:
    """The rotation about the fixed axis `i`, then `j`, then `k`, each of them 0, 1 or 2. The angle
    about axis `n` is `e[n]`.

        quat_from_euler(e: vec<3, T>, i: Int, j: Int, k: Int) -> quat<T> where T: Float
    """

def quat_from_matrix(mat: Any) -> Any:
    """The quaternion of a rotation matrix, or of the upper left 3 by 3 block of a larger one.

        quat_from_matrix(mat: mat<N, N, T>) -> quat<T> where T: Float, N >= 3, N <= 4
    """

def quat_identity(dtype: Any = ...) -> Any:
    """The rotation that changes nothing.

        quat_identity(dtype = f32)
    """

def quat_inverse(quat: Any) -> Any:
    """The conjugate, which is the opposite rotation.

        quat_inverse(quat: quat<T>) -> quat<T>
    """

def quat_rotate(quat: Any, vec: Any) -> Any:
    """`vec`, rotated.

        quat_rotate(quat: quat<T>, vec: vec<3, T>) -> vec<3, T>
    """

def quat_rotate_inv(quat: Any, vec: Any) -> Any:
    """`vec`, rotated the opposite way.

        quat_rotate_inv(quat: quat<T>, vec: vec<3, T>) -> vec<3, T>
    """

def quat_rpy(roll: Any, pitch: Any, yaw: Any) -> Any:
    """The rotation by `roll` about x, then `pitch` about y, then `yaw` about z. The axes stay
    fixed.

        quat_rpy(roll: T, pitch: T, yaw: T) -> quat<T> where T: Float
    """

def quat_slerp(a: Any, b: Any, t: Any) -> Any:
    """The rotation `a` at `t` = 0 and `b` at `t` = 1, turning at a steady rate the shorter way
    round.

        quat_slerp(a: quat<T>, b: quat<T>, t: T) -> quat<T>
    """

@overload
def quat_to_axis_angle(quat: Any) -> Any:
    """The rotation as `axis, angle`, with the angle in [0, pi]. The identity's axis is zero.

        quat_to_axis_angle(quat: quat<T>)
        quat_to_axis_angle(quat: quat<T>, inout axis: vec<3, T>, inout angle: T)
    """

@overload
def quat_to_axis_angle(quat: Any, axis: Any, angle: Any) -> Any: ...

def quat_to_euler(q: Any, i: Any, j: Any, k: Any) -> Any:
    """The angles from which `quat_from_euler` makes the rotation `q`, each in [-pi, pi]. If `i` is
    `k`, two angles are about one axis, so the three come in the order in which they are
    applied.

        quat_to_euler(q: quat<T>, i: i32, j: i32, k: i32) -> vec<3, T>
    """

def quat_to_matrix(quat: Any) -> Any:
    """The matrix that rotates as `quat` does.

        quat_to_matrix(quat: quat<T>) -> mat<3, 3, T>
    """

def quat_to_rpy(q: Any) -> Any:
    """The vector of roll, pitch and yaw from which `quat_rpy` makes the rotation `q`.

        quat_to_rpy(q: quat<T>) -> vec<3, T>
    """

def quat_twist(axis: Any, q: Any) -> Any:
    """The part of the rotation `q` that turns about `axis`, which has a length of 1.

        quat_twist(axis: vec<3, T>, q: quat<T>) -> quat<T>
    """

def quat_twist_angle(axis: Any, q: Any) -> Any:
    """The absolute value of `quat_twist_angle_signed(axis, q)`.

        quat_twist_angle(axis: vec<3, T>, q: quat<T>) -> T
    """

def quat_twist_angle_signed(axis: Any, q: Any) -> Any:
    """The angle by which `q` turns about `axis`, in [-2 pi, 2 pi]. It is in [-pi, pi] if `q.w` >=
    0.

        quat_twist_angle_signed(axis: vec<3, T>, q: quat<T>) -> T
    """

def radians(x: Any) -> Any:
    """The angle `x`, converted from degrees to radians.

        radians(x: T) -> T where T: Float
    """

@overload
def rand_init(seed: Any) -> Any:
    """A generator's first state. Give each thread its own `offset`, such as `tid()`.

        rand_init(seed: Int) -> u32
        rand_init(seed: Int, offset: Int) -> u32
    """

@overload
def rand_init(seed: Any, offset: Any) -> Any: ...

@overload
def randf(state: Any) -> Any:
    """A uniform multiple of 2^-24 in [0, 1), or that scaled to [low, high).

        randf(inout state: u32) -> f32
        randf(inout state: u32, low: f32, high: f32) -> f32
    """

@overload
def randf(state: Any, low: Any, high: Any) -> Any: ...

@overload
def randi(state: Any) -> Any:
    """A uniform signed integer: of any size, or in [low, high).

        randi(inout state: u32) -> i32
        randi(inout state: u32, low: i32, high: i32) -> i32
    """

@overload
def randi(state: Any, low: Any, high: Any) -> Any: ...

def randn(state: Any) -> Any:
    """A normal sample with a mean of 0 and a variance of 1. It takes two draws.

        randn(inout state: u32) -> f32
    """

@overload
def randu(state: Any) -> Any:
    """A uniform unsigned integer: of any size, or in [low, high).

        randu(inout state: u32) -> u32
        randu(inout state: u32, low: u32, high: u32) -> u32
    """

@overload
def randu(state: Any, low: Any, high: Any) -> Any: ...

def rint(x: Any) -> Any:
    """The nearest whole number. A half goes to the even one.

        rint(x: T) -> T where T: Float
    """

def round(x: Any) -> Any:
    """The nearest whole number. A half goes away from zero.

        round(x: T) -> T where T: Float
    """

def rshift(a: Any, b: Any) -> Any:
    """`a >> b`, which keeps the sign. The count is taken modulo the number of bits.

        rshift(a, b)
    """

def sample_cdf(state: Any, cdf: Any) -> Any:
    """An index, drawn from the distribution whose running sums are `cdf`, which ends at 1.

        sample_cdf(inout state: u32, cdf: T[]) -> i32 where T: Float
    """

def sample_triangle(state: Any) -> Any:
    """Two barycentric coordinates of a uniform point in a triangle. The third is 1 minus their
    sum.

        sample_triangle(inout state: u32) -> vec2
    """

def sample_unit_cube(state: Any) -> Any:
    """A uniform point with each coordinate in [-0.5, 0.5).

        sample_unit_cube(inout state: u32) -> vec3
    """

def sample_unit_disk(state: Any) -> Any:
    """A uniform point inside the unit circle.

        sample_unit_disk(inout state: u32) -> vec2
    """

def sample_unit_hemisphere(state: Any) -> Any:
    """A uniform point inside the half of the unit sphere where z is positive.

        sample_unit_hemisphere(inout state: u32) -> vec3
    """

def sample_unit_hemisphere_surface(state: Any) -> Any:
    """A uniform point on the half of the unit sphere where z is positive.

        sample_unit_hemisphere_surface(inout state: u32) -> vec3
    """

def sample_unit_ring(state: Any) -> Any:
    """A uniform point on the unit circle.

        sample_unit_ring(inout state: u32) -> vec2
    """

def sample_unit_sphere(state: Any) -> Any:
    """A uniform point inside the unit sphere.

        sample_unit_sphere(inout state: u32) -> vec3
    """

def sample_unit_sphere_surface(state: Any) -> Any:
    """A uniform point on the unit sphere.

        sample_unit_sphere_surface(inout state: u32) -> vec3
    """

def sample_unit_square(state: Any) -> Any:
    """A uniform point with both coordinates in [-0.5, 0.5).

        sample_unit_square(inout state: u32) -> vec2
    """

def sign(x: Any) -> Any:
    """-1 where `x` is negative, and 1 elsewhere, at zero too.

        sign(x: T) -> T where T: Scalar
        sign(x: vec<N, T>) -> vec<N, T>
    """

def sin(x: Any) -> Any:
    """The sine of an angle in radians.

        sin(x: T) -> T where T: Float
    """

def sinh(x: Any) -> Any:
    """The hyperbolic sine.

        sinh(x: T) -> T where T: Float
    """

def skew(vec: Any) -> Any:
    """The matrix that takes a cross product: `skew(a) * b` is `cross(a, b)`.

        skew(vec: vec<3, T>) -> mat<3, 3, T> where T: Scalar
    """

def smooth_normalize(v: Any, delta: Any = ...) -> Any:
    """A direction that is smooth at zero: `v / norm_pseudo_huber(v, delta)`.

        smooth_normalize(v: vec<N, T>, delta: T = 1.0) -> vec<N, T> where T: Float
    """

def smoothstep(a: Any, b: Any, x: Any) -> Any:
    """0 up to `x` = `a`, 1 from `x` = `b`, and between them the cubic that is level at both ends.

        smoothstep(a: T, b: T, x: T) -> T where T: Float
    """

def softplus(x: Any) -> Any:
    """`log(1 + exp(x))`, which does not overflow.

        softplus(x: T) -> T where T: Float
    """

def solve(a: Any, b: Any) -> Any:
    """The `x` of `a @ x = b`, by elimination with partial pivoting. It is zero if a pivot is.

        solve(a: mat<N, N, T>, b: vec<N, T>) -> vec<N, T> where T: Float

    The same for each column of `b`.

        solve(a: mat<N, N, T>, b: mat<N, C, T>) -> mat<N, C, T> where T: Float
    """

def spatial_adjoint(r: Any, s: Any) -> Any:
    """The 6 by 6 matrix with `r` twice on its diagonal, `s` at the lower left and zero at the
    upper right.

        spatial_adjoint(r: mat<3, 3, T>, s: mat<3, 3, T>) -> mat<6, 6, T> where T: Float
    """

def spatial_bottom(svec: Any) -> Any:
    """The linear part: the last three components.

        spatial_bottom(svec: vec<6, T>) -> vec<3, T> where T: Float
    """

def spatial_cross(a: Any, b: Any) -> Any:
    """The rate at which the twist `b` changes when it is carried along by the twist `a`.

        spatial_cross(a: vec<6, T>, b: vec<6, T>) -> vec<6, T> where T: Float
    """

def spatial_cross_dual(a: Any, b: Any) -> Any:
    """The rate at which the wrench `b` changes when it is carried along by the twist `a`.

        spatial_cross_dual(a: vec<6, T>, b: vec<6, T>) -> vec<6, T> where T: Float
    """

def spatial_dot(a: Any, b: Any) -> Any:
    """The dot product. Of a twist and a wrench, it is the power.

        spatial_dot(a: vec<6, T>, b: vec<6, T>) -> T where T: Float
    """

def spatial_top(svec: Any) -> Any:
    """The angular part: the first three components.

        spatial_top(svec: vec<6, T>) -> vec<3, T> where T: Float
    """

def sqrt(x: Any) -> Any:
    """The square root.

        sqrt(x: T) -> T where T: Float
    """

def step(x: Any) -> Any:
    """1 if `x` is negative, else 0.

        step(x: T) -> T where T: Scalar
    """

def stop_gradient(x: Any) -> Any:
    """`x`, with no gradient.

        stop_gradient(x)
    """

def sub(a: Any, b: Any) -> Any:
    """`a - b`.

        sub(a, b)
    """

@overload
def svd2(A: Any) -> Any:
    """The singular value decomposition `A = U * diag(sigma) * transpose(V)`, as `U, sigma, V`.
    `sigma` falls and is never negative. `V` is a rotation, and `U` mirrors if `A` does.

        svd2(A: mat<2, 2, T>) where T: Float
        svd2(A: mat<2, 2, T>, inout U: mat<2, 2, T>, inout sigma: vec<2, T>, inout V: mat<2, 2, T>)
    """

@overload
def svd2(A: Any, U: Any, sigma: Any, V: Any) -> Any: ...

@overload
def svd3(A: Any) -> Any:
    """The singular value decomposition `A = U * diag(sigma) * transpose(V)`, as `U, sigma, V`. `U`
    and `V` are rotations, and `sigma` falls in size. Its last entry is negative if `A` mirrors.

        svd3(A: mat<3, 3, T>) where T: Float
        svd3(A: mat<3, 3, T>, inout U: mat<3, 3, T>, inout sigma: vec<3, T>, inout V: mat<3, 3, T>)
    """

@overload
def svd3(A: Any, U: Any, sigma: Any, V: Any) -> Any: ...

def tan(x: Any) -> Any:
    """The tangent of an angle in radians.

        tan(x: T) -> T where T: Float
    """

def tanh(x: Any) -> Any:
    """The hyperbolic tangent.

        tanh(x: T) -> T where T: Float
    """

@overload
def texture_sample(tex: Any, u: Any, dtype: Any, lod: Any = ...) -> Any:
    """The filtered value at a point, as a `dtype`: `f32`, `vec2` or `vec4`. Channels that the
    texture lacks are zero. `lod` chooses among its mip levels.

        texture_sample(tex: Texture1D, u: f32, dtype, lod: f32 = -1)
        texture_sample(tex: Texture2D, uv: vec2, dtype, lod: f32 = -1)
        texture_sample(tex: Texture2D, u: f32, v: f32, dtype, lod: f32 = -1)
        texture_sample(tex: Texture3D, uvw: vec3, dtype, lod: f32 = -1)
        texture_sample(tex: Texture3D, u: f32, v: f32, w: f32, dtype, lod: f32 = -1)
    """

@overload
def texture_sample(tex: Any, uv: Any, dtype: Any, lod: Any = ...) -> Any: ...

@overload
def texture_sample(tex: Any, u: Any, v: Any, dtype: Any, lod: Any = ...) -> Any: ...

@overload
def texture_sample(tex: Any, uvw: Any, dtype: Any, lod: Any = ...) -> Any: ...

@overload
def texture_sample(tex: Any, u: Any, v: Any, w: Any, dtype: Any, lod: Any = ...) -> Any: ...

def tid() -> Any:
    """This thread's index in the launch: as many `i32` values, 1 to 4, as it is unpacked into.

        tid()
    """

def tile(x: Any, preserve_type: Any = ...) -> Any:
    """A tile of each thread's `x`, along a last axis of `block_dim()`. The axes of a vector or
    matrix come before that, unless `preserve_type`.

        tile(x, preserve_type = false)
    """

def tile_arange(*args: Any, dtype: Any = ..., storage: Any = ...) -> Any:
    """The numbers from `start` up to but not including `stop`, for the constants `(stop)`,
    `(start, stop)` or `(start, stop, step)`.

        tile_arange(*args, dtype = f32, storage = "register")
    """

def tile_argmax(a: Any) -> Any:
    """The index of the first greatest, likewise.

        tile_argmax(a: Tile<Scalar>)
    """

def tile_argmin(a: Any) -> Any:
    """The index of the first least element that is not NaN, or 0 if all are NaN.

        tile_argmin(a: Tile<Scalar>)
    """

def tile_assign(dst: Any, src: Any, offset: Any = ...) -> Any:
    """Copies `src` into `dst` from `offset` on, converting its scalars. The two may overlap.

        tile_assign(dst: Tile<T>, src: Tile<T2>, offset = 0)
    """

def tile_astype(t: Any, dtype: Any) -> Any:
    """The tile, converted to another scalar type.

        tile_astype(t: Tile<T>, dtype)
    """

def tile_atomic_add(a: Any, t: Any, offset: Any = ..., bounds_check: Any = ...) -> Any:
    """Adds `t` to `a` from `offset` on, each scalar atomically, and gives the values before.

        tile_atomic_add(a: array<T, N>, t: Tile<T>, offset = 0, bounds_check = true)
    """

def tile_atomic_add_indexed(a: Any, indices: Any, t: Any, offset: Any = ..., axis: Any = ...) -> Any:
    """As `tile_atomic_add`, with `indices` for the coordinates on `axis`. They may repeat.

        tile_atomic_add_indexed(a: array<T, N>, indices: Tile<i32, _>, t: Tile<T>, offset = 0, axis = 0)
    """

def tile_axpy(alpha: Any, src: Any, dest: Any) -> Any:
    """Adds `alpha * src` to `dest`.

        tile_axpy(alpha, src: Tile<T>, dest: Tile<T>)
    """

def tile_broadcast(a: Any, shape: Any) -> Any:
    """A view that repeats `a` along new leading axes, and along those of length 1.

        tile_broadcast(a, shape)
    """

def tile_bvh_query_aabb(id: Any, low: Any, high: Any) -> Any:
    """Starts a query of the block's for a box. The arguments must be the same in all its threads.

        tile_bvh_query_aabb(id: u64, low: vec3, high: vec3) -> BvhQueryTiled
    """

def tile_bvh_query_next(query: Any) -> Any:
    """A tile with the query's next item for each thread, or -1 where there is none.

        tile_bvh_query_next(inout query: BvhQueryTiled)
    """

def tile_bvh_query_ray(id: Any, start: Any, dir: Any) -> Any:
    """The same for a ray.

        tile_bvh_query_ray(id: u64, start: vec3, dir: vec3) -> BvhQueryTiled
    """

def tile_cholesky(A: Any, fill_mode: Any = ...) -> Any:
    """The lower `L` with `L @ L.T == A` or the upper `U` with `U.T @ U == A`, for a positive
    definite `A`.

        tile_cholesky(A: Tile<T, N, N>, fill_mode = "lower")
    """

def tile_cholesky_inplace(A: Any, fill_mode: Any = ..., zero_opposite: Any = ...) -> Any:
    """The same, into `A`. Without `zero_opposite`, its other triangle stays.

        tile_cholesky_inplace(A: Tile<T, N, N>, fill_mode = "lower", zero_opposite = true)
    """

def tile_cholesky_solve(L: Any, y: Any, fill_mode: Any = ...) -> Any:
    """The x with `A @ x == y`, given the Cholesky factor of `A`.

        tile_cholesky_solve(L: Tile<T, N, N>, y: Tile<T>, fill_mode = "lower")
    """

def tile_cholesky_solve_inplace(L: Any, y: Any, fill_mode: Any = ...) -> Any:
    """The same, into `y`.

        tile_cholesky_solve_inplace(L: Tile<T, N, N>, y: Tile<T>, fill_mode = "lower")
    """

def tile_copy(t: Any) -> Any:
    """A new tile with the elements of a tile or view.

        tile_copy(t)
    """

def tile_diag_add(a: Any, d: Any) -> Any:
    """`a` with the elements of `d` added to its diagonal.

        tile_diag_add(a: Tile<T, N, N>, d: Tile<T, N>)
    """

def tile_dot(a: Any, b: Any) -> Any:
    """The sum of the products of all the components.

        tile_dot(a: Tile<T>, b: Tile<T>)
    """

def tile_empty(shape: Any, dtype: Any = ..., storage: Any = ...) -> Any:
    """The same as `tile_zeros`.

        tile_empty(shape, dtype = f32, storage = "register")
    """

def tile_extract(a: Any, i: Any, *more: Any) -> Any:
    """`a[i, ...]`. Further indices pick a component or a row of the element.

        tile_extract(a: Tile<T>, i: Int, *more)
    """

def tile_fft(inout: Any) -> Any:
    """Replaces each row by its discrete Fourier transform. An element is a complex number, and a
    row may have any length.

        tile_fft(`inout`: Tile<vec<2, Float>>)
    """

def tile_fill(dst: Any, value: Any) -> Any:
    """What `dst[:] = value` does: sets each element to `value`, or broadcasts a tile over `dst`.

        tile_fill(dst: Tile<T>, value)
    """

def tile_from_thread(shape: Any, value: Any, thread_idx: Any, storage: Any = ...) -> Any:
    """A tile with the `value` of thread `thread_idx` in each element.

        tile_from_thread(shape, value, thread_idx: Int, storage = "register")
    """

def tile_full(shape: Any, value: Any, dtype: Any = ...) -> Any:
    """A tile with `value` in each element, converted to `dtype` if that is a scalar type.

        tile_full(shape, value, dtype = typeof(value), storage = "register")
    """

def tile_ifft(inout: Any) -> Any:
    """The inverse, times the length of a row.

        tile_ifft(`inout`: Tile<vec<2, Float>>)
    """

def tile_ldlt(A: Any, fill_mode: Any = ...) -> Any:
    """`(ld, pivots, info)` for a symmetric `A`, with `P @ A @ P.T == L @ D @ L.T`. `ld` holds D,
    whose blocks are 1 by 1 or 2 by 2, and L below it; or for "upper" their transposes. A
    `pivots[k]` that is not negative was swapped with k. Two that are `-p - 1` mark a 2 by 2
    block whose second row was p.

        tile_ldlt(A: Tile<T, N, N>, fill_mode = "lower")
    """

def tile_load(a: Any, shape: Any, offset: Any = ..., storage: Any = ..., bounds_check: Any = ..., aligned: Any = ...) -> Any:
    """The elements of `a` from `offset` on. Those outside the array are zero; without
    `bounds_check` they are a fault, as any index out of range is.

        tile_load(a: array<T, N>, shape, offset = 0, storage = "register", bounds_check = true, aligned = false)
    """

def tile_load_indexed(a: Any, indices: Any, shape: Any, offset: Any = ..., axis: Any = ..., storage: Any = ...) -> Any:
    """As `tile_load`, with `indices` for the coordinates on `axis`. A negative one is outside the
    array.

        tile_load_indexed(a: array<T, N>, indices: Tile<i32, _>, shape, offset = 0, axis = 0, storage = "register")
    """

def tile_lower_solve(L: Any, y: Any) -> Any:
    """The z with `L @ z == y`, for a lower-triangular `L`.

        tile_lower_solve(L: Tile<T, N, N>, y: Tile<T>)
    """

def tile_lower_solve_inplace(L: Any, y: Any) -> Any:
    """The same, into `y`.

        tile_lower_solve_inplace(L: Tile<T, N, N>, y: Tile<T>)
    """

def tile_lu(A: Any) -> Any:
    """`(lu, pivots, info)`, by partial pivoting. `lu` holds U, and L below its diagonal of ones.
    Row k was swapped with row `pivots[k]`, in that order. `info[0]` is 0, or 1 more than the
    first zero pivot.

        tile_lu(A: Tile<T, N, N>)
    """

def tile_map(op: Any, *args: Any) -> Any:
    """A tile of `op(...)` for each element. The tiles among `args` have one shape; any other
    argument goes to each call.

        tile_map(op, *args)
    """

@overload
def tile_matmul(a: Any, b: Any, alpha: Any = ..., precision: Any = ...) -> Any:
    """`alpha * a @ b`; or with `out`, sets that to `alpha * a @ b + beta * out`. Sums are kept in
    at least `f32`. With `precision` "tf32", a GPU may round `f32` operands to 10 bits of
    fraction.

        tile_matmul(a: Tile<T, M, K>, b: Tile<T2, K, N>, alpha: Float = 1.0, precision = "default") where T: Float, T2: Float
        tile_matmul(a: Tile<T, M, K>, b: Tile<T2, K, N>, out: Tile<T3, M, N>, alpha = 1.0, beta = 1.0, precision = "default") where T: Float, T2: Float, T3: Float
    """

@overload
def tile_matmul(a: Any, b: Any, out: Any, alpha: Any = ..., beta: Any = ..., precision: Any = ...) -> Any: ...

def tile_max(a: Any) -> Any:
    """The greatest, likewise.

        tile_max(a: Tile<Scalar>)
    """

def tile_mesh_query_aabb(id: Any, low: Any, high: Any) -> Any:
    """The same for the faces of a mesh.

        tile_mesh_query_aabb(id: u64, low: vec3, high: vec3) -> MeshQueryAABBTiled
    """

def tile_mesh_query_aabb_next(query: Any) -> Any:
    """The same, with faces.

        tile_mesh_query_aabb_next(inout query: MeshQueryAABBTiled)
    """

def tile_min(a: Any) -> Any:
    """The least element that is not NaN. Those that tie share its gradient evenly.

        tile_min(a: Tile<Scalar>)
    """

def tile_ones(shape: Any, dtype: Any = ..., storage: Any = ...) -> Any:
    """A tile with `dtype(1)` in each element.

        tile_ones(shape, dtype = f32, storage = "register")
    """

def tile_query_valid(query: Any) -> Any:
    """False once a step of the query has found nothing.

        tile_query_valid(query) -> bool
    """

@overload
def tile_randf(shape: Any, rng: Any, storage: Any = ...) -> Any:
    """The same, as from `randf`.

        tile_randf(shape, rng: u32, storage = "register")
        tile_randf(shape, rng: u32, min: f32, max: f32, storage = "register")
    """

@overload
def tile_randf(shape: Any, rng: Any, min: Any, max: Any, storage: Any = ...) -> Any: ...

@overload
def tile_randi(shape: Any, rng: Any, storage: Any = ...) -> Any:
    """A tile of random numbers, as from `randi`. Thread t draws elements t, t + `block_dim()` and
    so on, from a stream that starts from t and `rng`.

        tile_randi(shape, rng: u32, storage = "register")
        tile_randi(shape, rng: u32, min: i32, max: i32, storage = "register")
    """

@overload
def tile_randi(shape: Any, rng: Any, min: Any, max: Any, storage: Any = ...) -> Any: ...

@overload
def tile_reduce(op: Any, a: Any) -> Any:
    """The elements, combined by `op` in an order of its own: all of them, or those along `axis`.

        tile_reduce(op, a: Tile<T>)
        tile_reduce(op, a: Tile<T>, axis: Int)
    """

@overload
def tile_reduce(op: Any, a: Any, axis: Any) -> Any: ...

def tile_reshape(t: Any, shape: Any) -> Any:
    """A view with another shape, of which one extent may be -1. `t` must lie in row-major order.

        tile_reshape(t, shape)
    """

def tile_scan_exclusive(a: Any) -> Any:
    """Element i is the sum of the elements before i.

        tile_scan_exclusive(a: Tile<T>)
    """

def tile_scan_inclusive(a: Any) -> Any:
    """Element i is the sum of the elements up to and including i.

        tile_scan_inclusive(a: Tile<T>)
    """

def tile_scan_max_inclusive(a: Any) -> Any:
    """Element i is the greatest of the elements up to and including i. At a tie it is the first.

        tile_scan_max_inclusive(a: Tile<Scalar>)
    """

def tile_scan_min_inclusive(a: Any) -> Any:
    """Element i is the least, likewise.

        tile_scan_min_inclusive(a: Tile<Scalar>)
    """

@overload
def tile_scatter_add(a: Any, i: Any, value: Any, has_value: Any, atomic: Any = ...) -> Any:
    """Each thread that `has_value` adds `value` to `a[i, ...]`. No add is lost, whatever `atomic`
    says.

        tile_scatter_add(a: Tile<T>, i: Int, value: T, has_value: bool, atomic = true)
        tile_scatter_add(a: Tile<T>, i: Int, j: Int, value: T, has_value: bool, atomic = true)
        tile_scatter_add(a: Tile<T>, i: Int, j: Int, k: Int, value: T, has_value: bool, atomic = true)
        tile_scatter_add(a: Tile<T>, i: Int, j: Int, k: Int, l: Int, value: T, has_value: bool, atomic = true)
    """

@overload
def tile_scatter_add(a: Any, i: Any, j: Any, value: Any, has_value: Any, atomic: Any = ...) -> Any: ...

@overload
def tile_scatter_add(a: Any, i: Any, j: Any, k: Any, value: Any, has_value: Any, atomic: Any = ...) -> Any: ...

@overload
def tile_scatter_add(a: Any, i: Any, j: Any, k: Any, l: Any, value: Any, has_value: Any, atomic: Any = ...) -> Any: ...

@overload
def tile_scatter_masked(a: Any, i: Any, value: Any, has_value: Any) -> Any:
    """Each thread that `has_value` stores `value` in `a[i, ...]`.

        tile_scatter_masked(a: Tile<T>, i: Int, value: T, has_value)
        tile_scatter_masked(a: Tile<T>, i: Int, j: Int, value: T, has_value)
        tile_scatter_masked(a: Tile<T>, i: Int, j: Int, k: Int, value: T, has_value)
        tile_scatter_masked(a: Tile<T>, i: Int, j: Int, k: Int, l: Int, value: T, has_value)
    """

@overload
def tile_scatter_masked(a: Any, i: Any, j: Any, value: Any, has_value: Any) -> Any: ...

@overload
def tile_scatter_masked(a: Any, i: Any, j: Any, k: Any, value: Any, has_value: Any) -> Any: ...

@overload
def tile_scatter_masked(a: Any, i: Any, j: Any, k: Any, l: Any, value: Any, has_value: Any) -> Any: ...

def tile_slice_indexed(t: Any, indices: Any) -> Any:
    """`t[indices]`, for a tuple with one tile of indices.

        tile_slice_indexed(t: Tile<T>, indices)
    """

def tile_sort(keys: Any, values: Any) -> Any:
    """Sorts `keys` in ascending order, with NaN last, and moves `values` with them. Equal keys
    keep their order. The work grows with the square of the size.

        tile_sort(keys: Tile<T>, values: Tile<T2>) where T: Scalar
    """

def tile_squeeze(t: Any, axis: Any = ...) -> Any:
    """A view without the axes of length 1, or without those of them that `axis` names.

        tile_squeeze(t, axis = ())
    """

def tile_stack(capacity: Any, dtype: Any) -> Any:
    """An empty stack that the block shares, with room for a constant `capacity`.

        tile_stack(capacity: Int, dtype)
    """

def tile_stack_clear(s: Any) -> Any:
    """Empties the stack.

        tile_stack_clear(s)
    """

def tile_stack_count(s: Any) -> Any:
    """How many values the stack holds.

        tile_stack_count(s) -> i32
    """

def tile_stack_pop(s: Any) -> Any:
    """Pops a value for each thread, as far as there are any. Gives `(value, slot)`, or a zero and
    -1.

        tile_stack_pop(s)
    """

def tile_stack_push(s: Any, value: Any, has_value: Any) -> Any:
    """Pushes the `value` of each thread that `has_value`. Gives its slot, or -1 if it has none or
    the stack is full.

        tile_stack_push(s, value, has_value) -> i32
    """

def tile_store(a: Any, t: Any, offset: Any = ..., bounds_check: Any = ..., aligned: Any = ...) -> Any:
    """Stores `t` in `a` from `offset` on. Elements outside the array are left out, or as above a
    fault.

        tile_store(a: array<T, N>, t: Tile<T>, offset = 0, bounds_check = true, aligned = false)
    """

def tile_store_indexed(a: Any, indices: Any, t: Any, offset: Any = ..., axis: Any = ...) -> Any:
    """As `tile_store`, with `indices` for the coordinates on `axis`.

        tile_store_indexed(a: array<T, N>, indices: Tile<i32, _>, t: Tile<T>, offset = 0, axis = 0)
    """

@overload
def tile_sum(a: Any) -> Any:
    """The sum of all the elements, or of those along `axis`.

        tile_sum(a: Tile<T>)
        tile_sum(a: Tile<T>, axis: Int)
    """

@overload
def tile_sum(a: Any, axis: Any) -> Any: ...

def tile_take(t: Any, indices: Any, axis: Any = ...) -> Any:
    """A copy of the parts of `t` at `indices` along `axis`: what `t[indices, :]` gives for axis 0.

        tile_take(t: Tile<T>, indices: Tile<Int, N>, axis = 0)
    """

def tile_transpose(a: Any) -> Any:
    """A view of a 2D tile with its axes swapped.

        tile_transpose(a)
    """

def tile_upper_solve(U: Any, z: Any) -> Any:
    """The x with `U @ x == z`, for an upper-triangular `U`.

        tile_upper_solve(U: Tile<T, N, N>, z: Tile<T>)
    """

def tile_upper_solve_inplace(U: Any, z: Any) -> Any:
    """The same, into `z`.

        tile_upper_solve_inplace(U: Tile<T, N, N>, z: Tile<T>)
    """

def tile_view(t: Any, offset: Any, shape: Any = ...) -> Any:
    """A view of `shape` elements from `offset` on. Without `shape`, it is `t[offset]`.

        tile_view(t, offset, shape = ())
    """

def tile_zeros(shape: Any, dtype: Any = ..., storage: Any = ...) -> Any:
    """A tile of zeros.

        tile_zeros(shape, dtype = f32, storage = "register")
    """

def trace(a: Any) -> Any:
    """The sum of the diagonal.

        trace(a: mat<N, N, T>) -> T where T: Scalar
    """

def transform_compose(position: Any, rotation: Any, scale: Any) -> Any:
    """The matrix that scales along each axis, then rotates, then moves.

        transform_compose(position: vec<3, T>, rotation: quat<T>, scale: vec<3, T>) -> mat<4, 4, T>
    """

def transform_decompose(m: Any) -> Any:
    """The `position, rotation, scale` from which `transform_compose` makes `m`, which must neither
    shear nor mirror.

        transform_decompose(m: mat<4, 4, T>) where T: Float
    """

def transform_from_matrix(mat: Any) -> Any:
    """The transform of a matrix that only rotates and moves.

        transform_from_matrix(mat: mat<4, 4, T>) -> transform<T> where T: Float
    """

def transform_get_rotation(xform: Any) -> Any:
    """The rotation, `xform.q`.

        transform_get_rotation(xform: transform<T>) -> quat<T>
    """

def transform_get_translation(xform: Any) -> Any:
    """The translation, `xform.p`.

        transform_get_translation(xform: transform<T>) -> vec<3, T>
    """

def transform_identity(dtype: Any = ...) -> Any:
    """The transform that changes nothing.

        transform_identity(dtype = f32)
    """

def transform_inverse(xform: Any) -> Any:
    """The transform that undoes `xform`.

        transform_inverse(xform: transform<T>) -> transform<T>
    """

def transform_multiply(a: Any, b: Any) -> Any:
    """The transform `b`, then `a`.

        transform_multiply(a: transform<T>, b: transform<T>) -> transform<T>
    """

@overload
def transform_point(xform: Any, point: Any) -> Any:
    """`point`, rotated and moved. The last row of a matrix is ignored.

        transform_point(xform: transform<T>, point: vec<3, T>) -> vec<3, T>
        transform_point(mat: mat<4, 4, T>, point: vec<3, T>) -> vec<3, T> where T: Float
    """

@overload
def transform_point(mat: Any, point: Any) -> Any: ...

def transform_set_rotation(xform: Any, q: Any) -> Any:
    """Sets the rotation of `xform` in place.

        transform_set_rotation(inout xform: transform<T>, q: quat<T>)
    """

def transform_set_translation(xform: Any, p: Any) -> Any:
    """Sets the translation of `xform` in place.

        transform_set_translation(inout xform: transform<T>, p: vec<3, T>)
    """

def transform_to_matrix(xform: Any) -> Any:
    """The matrix that acts as `xform` does.

        transform_to_matrix(xform: transform<T>) -> mat<4, 4, T>
    """

def transform_twist(t: Any, x: Any) -> Any:
    """The twist `x`, expressed in the frame that `t` maps into.

        transform_twist(t: transform<T>, x: vec<6, T>) -> vec<6, T>
    """

@overload
def transform_vector(xform: Any, vec: Any) -> Any:
    """The direction `vec`, rotated but not moved.

        transform_vector(xform: transform<T>, vec: vec<3, T>) -> vec<3, T>
        transform_vector(mat: mat<4, 4, T>, vec: vec<3, T>) -> vec<3, T> where T: Float
    """

@overload
def transform_vector(mat: Any, vec: Any) -> Any: ...

def transform_wrench(t: Any, x: Any) -> Any:
    """The wrench `x`, expressed in the frame that `t` maps into.

        transform_wrench(t: transform<T>, x: vec<6, T>) -> vec<6, T>
    """

def transpose(a: Any) -> Any:
    """`a`, with its rows as columns.

        transpose(a: mat<R, C, T>) -> mat<C, R, T>
    """

def trunc(x: Any) -> Any:
    """`x` without the part after its point.

        trunc(x: T) -> T where T: Float
    """

def unot(a: Any) -> Any:
    """`not a`.

        unot(a: Scalar) -> bool
        unot(a: bool) -> bool
    """

def untile(a: Any) -> Any:
    """This thread's part of a tile whose last axis is `block_dim()` long: an element, a vector or
    a matrix.

        untile(a: Tile<T>)
    """

def velocity_at_point(qd: Any, r: Any) -> Any:
    """The velocity of the point at `r` from the origin of a body that has the twist `qd`.

        velocity_at_point(qd: vec<6, T>, r: vec<3, T>) -> vec<3, T> where T: Float
    """

def where(cond: Any, value_if_true: Any, value_if_false: Any) -> Any:
    """`value_if_true` if `cond` is not zero, else `value_if_false`. Both are evaluated, and no
    gradient reaches the other, even if it is infinite or NaN.

        where(cond, value_if_true, value_if_false)
    """
