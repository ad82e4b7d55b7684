/* Kernel IR's variables, control flow and functions. */
#include "tests/c/language.h"

static void variables_have_three_scopes(void **state)
{
    (void)state;
    prints("let a = 1; var b = 2; { let a = 10; var b = 20; c = a + b }; print(a, b, c)", "1 2 30");
    prints("if n > 5 { a = v[1] }; if n < 5 { b = 2 }; print(a, b)", "0 0 0 2");
    prints("for i in 0..n { if i == 1 { kept = 7 }; printf(\"%d\", kept) }; print(i)", "0772");
    prints("for i in 0..n { var fresh: i32; fresh += i; printf(\"%d\", fresh) }", "012");
    prints("a, b = 1, s; a, n = n, a; let (p, _), q = v[1][:2], b; print(a, n, p, q)", "3 1 3 0.5");
    prints("size = 2; for i in 0..2 { printf(\"%v\", vec<size, i32>(i)) }", "0 01 1");
    refuses("let a = 1; a = 2", "'a' cannot be assigned");
    refuses("a = 1; a = s", "'a' needs i32, not f32");
    refuses("{ let a = 1 }; print(a)", "'a' is not defined here");
    refuses("a, b = v[0]", "vec3 has 3 parts, but is unpacked into 2");
}

static void variables_hold_types_and_arrays(void **state)
{
    (void)state;
    prints("T = f64; a = T(1); T = i8; print(typeof(a), T)", "f64 i8");
    prints("if n > 1 { a = m[1] } else { a = m[2] }; print(a[0])", "4");
    prints("print((m[1] if n > 5 else m[2])[0])", "8");
    prints("a = m[0]; if n > 1 { a = m[:, 0]; print(a[1]) }", "4");
    refuses("T = f64; if n > 1 { T = f32 }; T()", "depends on a run-time branch or loop");
    refuses("T = f64; for i in 0..n { T(); T = f32 }", "depends on a run-time branch or loop");
}

static void arrays_are_chosen_at_run_time(void **state)
{
    (void)state;
    const char *source = "kernel k(a: f32[], m: i32[,], b: f32[], n: i32) {\n"
                         "  let c = a[1:] if n > 1 else b\n"
                         "  print(len(c), c[0], where(n > 5, a, b)[-1])\n"
                         "  for i in 0..n { b[0] = a[0] + 10; a[1] += 1; a, b = b, a }\n"
                         "  print(a[0], a[1], b[0], b[1]) }";
    language_run run = {0};
    assert_ok(lower_source(&run, source));
    /* `b` lies over the first component of each vec3, so it starts as 0, 3. */
    expect_printed(&run, source, "5 1 3\n30 4 20 3");
    finish_run(&run);

    prints_with("struct S { data: f32[] }", "o = S(); if n > 1 { o.data = x }; print(o.data[2])",
                "2");
    refuses("(m[0] if n > 1 else m[:, 0])[0]", "views with different axes");
}

static void ranges_count_like_python(void **state)
{
    (void)state;
    const char *show = "func show(r) { for i in r { printf(\"%d \", i) }; printf(\"|\") }";
    prints_with(show,
                "show(range(n)); show(n..5); show(n..1); show(range(-n)); show(range(1, 8, n))",
                "0 1 2 |3 4 |||1 4 7 |");
    prints_with(show,
                "show(range(n, -4, -n)); show(reversed(range(1, 9, n))); show(reversed(0..-n))",
                "3 0 -3 |7 4 1 ||");
    prints_with(show, "show(range(0, 9, n - 3)); show(range(u32(n), 0, -1)); show(u8(253)..255)",
                "|3 2 1 |253 254 |");
    prints_with(show, "show(range(-2147483648, 2147483647, n * 700000000))",
                "-2147483648 -47483648 2052516352 |");
    prints_with(show, "show(range(i8(-128), 127, 100)); show(i64(n) << 40..(i64(n) << 40) + 1)",
                "-128 -28 72 |3298534883328 |");
    prints("for s in 0..n { }; for n in 0..u8(2) { }; print(s, typeof(s), typeof(n))", "2 i32 u8");
    prints("for i in 0..n { printf(\"%d\", i); i += 5; n = 0 }", "012");
    faults("for i in -n * 700000000..n * 700000000 { break }", IR_ASSERT);
}

static void loops_break_and_continue(void **state)
{
    (void)state;
    prints("for i in 0..9 { if i == 1 { continue }; if i > n { break }; printf(\"%d\", i) }",
           "023");
    prints(
        "for i in 0..n { for j in 0..n { if j > i { break }; printf(\"%d\", j) }; printf(\"|\") }",
        "0|01|012|");
    prints("i = 0; while i < 9 { i += 1; if i > 1 { if i < n { continue }; if i == 5 { break } }\n"
           "printf(\"%d\", i) }; print(\"\", i)",
           "134 5");
    prints("while true { n -= 1; if n > 0 { printf(\"%d\", n) } else { break }; printf(\",\") }",
           "2,1,");
    prints("i = 0; while x[i] < 9 { if i == 5 { break }; i += 1 }; print(i)", "5");
    refuses("break", "'break' must be inside a loop");
}

static void functions_return_from_anywhere(void **state)
{
    (void)state;
    const char *find = "func find(a, wanted) {\n"
                       "  for i in 0..a.shape[0] { for j in 0..a.shape[1] {\n"
                       "    if a[i, j] == wanted { return i, j }\n"
                       "    a[i, j] = -1 } }\n"
                       "  return -1, -1\n}";
    prints_with(find, "print(find(m, 6), m[1, 1], m[1, 3], m[2, 0], find(m, 99))",
                "(1, 2) -1 7 8 (-1, -1)");
    prints_with(
        "func f(a) -> f64 { if a < 0 { return 0.1 } else if a < 5 { if a == 3 { return 2 } }\n"
        "return f64(a) }",
        "print(f(-n), f(n), f(n + 1), f(n * 3))", "0.1 2 4 9");
    prints("if n > 1 { print(1); return }; print(2)", "1");
    prints("if n > 5 { return }; print(2)", "2");
    const char *partial =
        "func f(a) { while true { if a > 2 { return a }; if a < 0 { break }; a += 1 } }";
    prints_with(partial, "print(f(n - 3))", "3");
    faults_with(partial, "f(-n)", IR_ASSERT);
    refuses("return 1", "a kernel returns nothing");
    refuses_with("func f(a) { if a { return 1 }; return }", "f(n)", "from every return");
    prints_with("func f(a) { if a < 0 { return 0.1 }; if a == 0 { return 1 }; return a }\n"
                "func g(a) { if a { return 1 }; return 0.5 }",
                "printf(\"%.17g %g %g %g %g\", f(f64(-s)), f(x[0]), f(s), g(n), g(x[0]))",
                "0.10000000000000001 1 0.5 1 0.5");
    refuses_with("func f(a) { if a { return 0.5 }; return a }", "f(n)", "result needs i32");
}

static size_t count_instructions(const char *statements, ir_op op)
{
    language_run run = {0};
    assert_ok(lower_statements(&run, "", statements));
    size_t count = 0;
    for (ir_value at = 1; at < run.fn->insts.count; at++)
        count += ir_at(run.fn, at)->op == op;
    finish_run(&run);
    return count;
}

static void lowering_keeps_the_code_plain(void **state)
{
    (void)state;
    assert_int_equal(count_instructions("if tid() >= n { return }; x[tid()] = 1", IR_IF), 1);
    assert_int_equal(count_instructions("if tid() >= n { return }; x[tid()] = 1", IR_LOCAL_LOAD),
                     0);
    assert_int_equal(count_instructions("v[n] = v[n] * 2", IR_ELEMENT), 1);
    assert_int_equal(count_instructions("x[0] = s ** 2.0", IR_POW), 0);
    assert_int_equal(count_instructions("v[n] += v[0]", IR_ATOMIC_ADD), 3);
}

static void static_statements_run_when_compiling(void **state)
{
    (void)state;
    prints("static if typeof(s) is Int { nonsense() } else if s is Float { print(1) }", "1");
    prints("static for k in reversed(1..3) { printf(\"%v \", typeof(vec<k, u8>())) }",
           "vec2ub vec<1, u8> ");
    prints("static for k in 0..9 { if k == 1 { continue }; if k > n { break }; printf(\"%d\", k) }",
           "023");
    prints(
        "for item in (n, s, \"a\") { printf(\"%v \", item) }; for c in v[1] { printf(\"%g\", c) }",
        "3 0.5 a 345");
    prints_with("func f(a) { static for k in 0..9 { if k == a { return k * k } }; return -1 }",
                "print(f(n), f(n * 9), f(2))", "9 -1 4");
    prints(
        "static for k in 0..2 { for i in 0..n { static if k { printf(\"%d\", last) }; last = i }\n"
        "printf(\"%d|\", last) }",
        "2|2012|");
    refuses("static if n > 1 { }", "must be known when the kernel is compiled");
    refuses("static assert len(v[0]) == 2, \"needs 2, not \", len(v[0])", "needs 2, not 3");
    refuses("static error \"no \", typeof(v)", "no vec3[]");
    faults("assert n > 5, \"small\"", IR_ASSERT);
}

static void the_most_specific_overload_wins(void **state)
{
    (void)state;
    const char *overloads = "func f(a: vec3) { return 1 }\n"
                            "func f(a: vec<N, f32>) { return 2 }\n"
                            "func f(a: vec<N, T>) where T: Int { return 3 }\n"
                            "func f(a: mat<N, N, T>) { return 4 }\n"
                            "func f(a: mat<R, C, T>) { return R * 10 + C }\n"
                            "func f(a: Float) { return 5 }\n"
                            "func f(a: array<T, N>) where N > 1 { return 6 }\n"
                            "func f(a: T[]) { return 7 }\n"
                            "func f(a) { return 0 }";
    prints_with(overloads,
                "print(f(v[0]), f(vec2()), f(vec2i()), f(vec2d()), f(mat22()), f(mat<2, 3, u8>()),"
                "f(s), f(n), f(1), f(m), f(x), f(\"a\"))",
                "1 2 3 0 4 23 5 0 0 6 7 0");
    prints_with("func f(a: T, b: T) where T: Float { return T }",
                "print(f(1, f64(s)), f(1, 2), f(1, 2.5))", "f64 f32 f32");
    prints_with(
        "func f(a: f64) { return 1 }; func f(a: f32) { return 2 }; func f(a: u8) { return 3 }",
        "print(f(1.0), f(f64(1)), f(1))", "2 1 3");
    refuses_with(
        "func f(a: vec<N, T>, b: vec<N, T>) {}", "f(v[0], vec2())",
        "'f' cannot take (vec3, vec2)\n  f(a: vec<N, T>, b: vec<N, T>): 'b' needs vec3, not "
        "vec2");
    refuses_with("func f(a: T) where T: Float {}", "f(n)", "T must be Float, not i32");
}

static void functions_extend_the_builtins(void **state)
{
    (void)state;
    prints_with("func sin(a: i32) { return 7 }; func dot(a: vec3, b: vec3) { return -1 }",
                "print(sin(n), sin(0.0), dot(v[0], v[1]), ::dot(v[0], v[1]), length_sq(v[0]))",
                "7 0 -1 14 5");
    prints_with("struct C { re: f32 }; func add(a: C, b: C) { return C(a.re + b.re) }\n"
                "func neg(a: C) { return C(-a.re) }",
                "c = C(s); c += -C(2); print(c)", "C(re=-1.5)");
    prints_with("kernel f64() {}; kernel f() {}; func f(f32: f32) -> f32 { return f32(f32) }",
                "print(f(s), f64(n))", "0.5 3");
    prints("length = length(v[1][:2]); `let` = 1; vec = 2; print(length, `let`, vec < 3)",
           "5 1 True");
}

static void arguments_go_by_position_or_name(void **state)
{
    (void)state;
    const char *f =
        "func f(first, second = first * 2, third: f64 = 0.1) { print(first, second, third) }";
    prints_with(f, "f(1); f(n, third=2); f(second=5, first=4); f(*vec2i(7, 8))",
                "1 2 0.1\n3 6 2\n4 5 0.1\n7 8 0.1");
    prints_with("func f(*items, by = 1) { return len(items) * by }", "print(f(), f(1, s, by=n))",
                "0 6");
    prints_with("func make(size, dtype = f32) { return vec<size, dtype>() }\n"
                "func apply(f, a) { return f(a) }",
                "print(typeof(make(2, dtype=u8)), apply(abs, -n))", "vec2ub 3");
    refuses_with(f, "f()", "'first' is missing");
    refuses_with(f, "f(1, 2, 3, 4)", "it takes 3 arguments, not 4");
    refuses_with(f, "f(1, first=2)", "'first' is given twice");
    refuses_with(f, "f(1, secnd=2)", "did you mean 'second'?");
}

static void only_inout_parameters_change_their_arguments(void **state)
{
    (void)state;
    const char *functions = "func bump(inout a) { a += 1; return a }\n"
                            "func copy(a) { a += 1; return a }\n"
                            "func apply(f, inout a) { f(a) }";
    prints_with(functions, "a = vec2(); bump(a.y); bump(m[0, 1]); copy(n); print(a, m[0, 1], n)",
                "0 1 2 3");
    prints_with(functions, "count = 0; while count < n { bump(count) }; print(count)", "3");
    prints_with(functions, "count = 0; for i in 0..n { apply(bump, count) }; print(count)", "3");
    refuses_with(functions, "bump(n + 1)", "so that must be a variable");
}

static void recursion_is_refused(void **state)
{
    (void)state;
    refuses_with("func f(a) { return g(a) }; func g(a) { return f(a) }", "f(n)",
                 "'f' calls itself");
    prints_with("func f(a) { return a + 1 }", "print(f(f(n)))", "5");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_have_three_scopes),
        cmocka_unit_test(variables_hold_types_and_arrays),
        cmocka_unit_test(arrays_are_chosen_at_run_time),
        cmocka_unit_test(ranges_count_like_python),
        cmocka_unit_test(loops_break_and_continue),
        cmocka_unit_test(functions_return_from_anywhere),
        cmocka_unit_test(lowering_keeps_the_code_plain),
        cmocka_unit_test(static_statements_run_when_compiling),
        cmocka_unit_test(the_most_specific_overload_wins),
        cmocka_unit_test(functions_extend_the_builtins),
        cmocka_unit_test(arguments_go_by_position_or_name),
        cmocka_unit_test(only_inout_parameters_change_their_arguments),
        cmocka_unit_test(recursion_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
