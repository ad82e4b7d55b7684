/* Kernel IR's literals, operators, types and indexing. */
#include "tests/c/language.h"

static void literals_take_the_type_of_their_context(void **state)
{
    (void)state;
    prints("printf(\"%.17g\", 0.1 * f64(n - 2))", "0.10000000000000001");
    prints("let third = 1.0 / 3; printf(\"%.17g\", f64(s) * 2 * third)", "0.33333333333333331");
    prints("print(typeof(1), typeof(1.0), typeof(1 << 40), typeof(1 << 63), typeof(2 * s))",
           "i32 f32 i64 u64 f32");
    prints("print(0xff, 0b101, 1_000, .5, 1e-3, 0x1.8p3, 2., -inf)",
           "255 5 1000 0.5 0.001 12 2 -inf");
    prints("print(u64(n) + 0xfffffffffffffff0, -9223372036854775808)",
           "18446744073709551603 -9223372036854775808");
    prints_with("func like(a, b) { return typeof(b)(a) }", "printf(\"%.17g\", like(0.1, f64(s)))",
                "0.10000000000000001");
    refuses("print(n * 0.5)", "'*' cannot take i32 and a float literal");
    refuses("print(u8(n) + 300)", "cannot take u8 and the integer 300");
    refuses("print(1 << 64)", "over 64 bits");
    refuses("print(n + s)", "'+' cannot take i32 and f32; convert");
}

static void values_made_from_literals_keep_their_precision(void **state)
{
    (void)state;
    const char *const functions = "func pick(c) { if c { return 0.1 }; return 2 }\n"
                                  "func ruled(a: f32) { if a > 0 { return 0.1 }; return 0.2 }\n"
                                  "grad func ruled(a: f32, g: f32) { adjoint[a] += g }\n"
                                  "func wide(a: f64) { return a }";
    const char *const tenths[] = {"f64(n - 2) * (0.1 if n > 0 else 0.2)",
                                  "f64(where(n < 0, 1, 0.1))",
                                  "f64(0.3 if n < 0 else 0.1 if x[1] > 0 else 0.2)",
                                  "wide(-(-0.2 if n > 0 else 1) / 2)",
                                  "clamp(f64(0), 0.1 if n > 0 else 0.2, 1)",
                                  "f64(pick(n > 0))",
                                  "f64(n - 2) * sqrt(0.01)",
                                  "(vec3d(1) * max(0.1, 0))[2]"};
    for (size_t i = 0; i < COUNT_OF(tenths); i++) {
        char statement[TEXT_BYTES];
        (void)snprintf(statement, sizeof statement, "printf(\"%%.17g\", %s)", tenths[i]);
        prints_with(functions, statement, "0.10000000000000001");
    }
    prints_with(functions, "print(f64(ruled(s)), grad(ruled)(s))", "0.1 1");
    prints("let k = 1 if n > 0 else -1; print(s * k, k / 2, typeof(k), typeof(sqrt(2)))",
           "0.5 0 i32 f32");
    refuses("var k = 0.1 if n > 0 else 0.2; print(f64(s) * k)", "cannot take f64 and f32");
    refuses("print(f64(s) * f32(sqrt(2.0)))", "cannot take f64 and f32");
    refuses("print(s * (1 / 2 if n > 0 else 1))", "cannot take f32 and i32");
}

static void min_and_max_take_many_scalars(void **state)
{
    (void)state;
    prints("print(max(s, 2, -1), min(n, 7, 1, 5), max(1, 2.5, 2), min(*v[1]))", "2 1 2.5 3");
    prints_with("func top(a, b, c) { return 3 * max(a, b, c) }", "print(grad(top)(s, s, s))",
                "(1, 1, 1)");
    refuses("print(max(s, n, 1))", "each argument needs f32, not i32");
    refuses("print(max(v[0], v[1], v[0]))", "takes scalars");
}

static void an_unused_operation_is_refused(void **state)
{
    (void)state;
    refuses("let a = s\n  - 2 * s", "end that with the operator");
    refuses("x[0] == 1", "to assign, write '='");
    prints("let a = s -\n  2 * s; _ = a + 1; print(a)", "-0.5");
}

static void conversions_wrap_and_saturate(void **state)
{
    (void)state;
    prints("print(u8(n * 100), i8(s * 1000), i32(nan), u32(-1), i32(-s * 5), bool(s))",
           "44 127 0 4294967295 -2 True");
    prints("print(cast(s, u32), cast(u64(n) << 32 | 7, vec2ui), cast(vec2us(1, n), i32))",
           "1056964608 7 3 196609");
    refuses("cast(s, f64)", "one size");
}

static void integer_division_has_three_forms(void **state)
{
    (void)state;
    prints("print(-7 / n, -7 ~/ n, -7 % n, 7 ~/ -n, -6 ~/ n, 7 ~/ n)", "-2 -3 -1 -3 -2 2");
    prints("print(-7 / 3, -7 ~/ 3, -7 % 3, 7 ~/ -3, -6 ~/ 3, 7 ~/ 3)", "-2 -3 -1 -3 -2 2");
    prints("print(-1.25 ~/ s, -1.25 % s)", "-3 -0.25");
    faults("print(1 / (n - 3))", IR_DIVISOR);
    faults("print(1 % 0)", IR_DIVISOR);

    prints("print(4 / 2 * s, 5 ~/ 2 * s, f32(5 / 2), 5 / 2 * n, len(vec<5 / 2, f32>()))",
           "1 1 2 6 2");
    const char *const fractions[] = {"1 / 2 * s",        "s ** (1 / 2)", "1 / 2 + 0.25",
                                     "s * -(1 / 3 + 1)", "vec3(1 / 2)",  "s < 1 / 2",
                                     "x[0] = 1 / 2",     "sqrt(1 / 2)"};
    for (size_t i = 0; i < COUNT_OF(fractions); i++)
        refuses(fractions[i], "write 1.0 / 2 for a fraction");
}

static void operators_have_python_precedence(void **state)
{
    (void)state;
    prints("print(-n ** 2, 2 ** 3 ** 2, 1 + n * 2 << 1, n & 1 == 1, ~n, n ^ 1 | 8)",
           "-9 512 14 True -4 10");
    prints("print(1 < n < 4, 1 < n < 2, 1 < n <= m[0, 3] < 9, not n == 2, !n == 1)",
           "True False True True False");
    prints("print(s ** 2, s ** 3.0, s ** -1, s ** 0, 4 ** s, n << i64(33))", "0.25 0.125 2 1 2 6");
    refuses("print(2 ** n)", "exponent must be a constant");
}

static void any_two_numbers_compare(void **state)
{
    (void)state;
    prints("print(n > s, n == 3.0, n < 3.5, u8(n) < 300, u32(n) > -n, u64(n) > -n, -n >= u64(n))",
           "True True True True True True False");
    prints("print(v[1] == vec3(3, 4, 5), v[0] != v[1], (n, 1) == (3, 1), f32 == typeof(s))",
           "True True True True");
    refuses("print(v[0] < v[1])", "'<' cannot compare vec3 and vec3");
}

static void logic_short_circuits(void **state)
{
    (void)state;
    prints("print(n > 5 and x[99] > 0, n < 5 or x[99] > 0, n < 5 && x[1] > 0, n > 5 || x[0] > 0)",
           "False True True False");
    prints("print(x[99] if n > 5 else 7, x[2] if n < 5 else x[99], 1 if n > 5 else 2.5)",
           "7 2 2.5");
    prints("print(typeof(0.1 if n > 5 else f64(x[1])), v[1] if x else v[0])", "f64 3 4 5");
    prints("print(where(n > 5, v[0], v[1]), where(n, (1, s), (2, 0)))", "3 4 5 (1, 0.5)");
    faults("print(where(n < 5, 1, x[99]))", IR_INDEX);
}

static void types_construct_values(void **state)
{
    (void)state;
    prints("print(vec3(), vec2(s), vec4(v[1], 9), vec2i(s * 5, n), vec3l(v[1]))",
           "0 0 0 0.5 0.5 3 4 5 9 2 3 3 4 5");
    prints("print(mat22(1, 2, 3, n), mat<2, 3, f32>(v[0], v[1]))", "1 2\n3 3 0 1 2\n3 4 5");
    prints("print(transform(v[1], quat(w=1)), transform(p=v[0]).q)", "3 4 5 0 0 0 1 0 0 0 1");
    prints("print(typeof(vector(1, s)), typeof(vector(length=5, dtype=u8)), "
           "typeof(matrix(n, shape=(2, 3))), typeof(quaternion(dtype=f64)))",
           "vec2 vec<5, u8> mat<2, 3, i32> quatd");
    prints("print(mat22(s, shape=(2, 2))[0], vec2i(n, length=2, dtype=i32))", "0.5 0.5 3 3");
    refuses("mat22(s, shape=(2, 3))", "this shape is not that of mat22");
    refuses("vec3(1, 2)", "vec3 has 3 components, but gets 2");
    refuses("vector(n, s)", "each component needs i32, not f32");
    refuses("mat<2, 3, f32>(vec2(), vec2(), vec2())", "cannot be made from vec2");
}

static void operators_work_on_components(void **state)
{
    (void)state;
    prints("print(v[0] + v[1], -v[1], 2 * v[0], v[1] / 2, vec2i(5, 6) & 3, sqrt(vec2(4, 9)))",
           "3 5 7 -3 -4 -5 0 2 4 1.5 2 2.5 1 2 2 3");
    refuses("v[0] * v[1]", "use cw_mul()");
    refuses("v[0] + 1", "'+' cannot take vec3 and the integer 1");
    refuses("v[0] + vec2()", "'+' cannot take vec3 and vec2");
    refuses("sin(n)", "'sin' cannot take i32; convert to a float");
}

static void vectors_and_matrices_have_parts(void **state)
{
    (void)state;
    prints("a = vec4(1, 2, 3, 4); a[n] = 9; a.x += 5; a[-3] *= 2; print(a, a[n - 1], a[::-2])",
           "6 4 3 9 3 9 4");
    prints("a = mat33(1, 2, 3, 4, 5, 6, 7, 8, 9)\n"
           "print(a[n - 2], a[:, n - 1], a[n - 1, n - 3], a[n - 2][-n], a[::-1][n - 1][1:])",
           "4 5 6 3 6 9 7 4 2 3");
    prints("a = mat33(); a[n - 2] = v[1]; a[:, n - 1] += v[0]; a[::2, :2] = 1; print(a)",
           "1 1 0\n3 4 6\n1 1 2");
    prints("t = transform(); t.p = v[1]; t.q.w = 1; t.p[n - 1] = 0; print(t, typeof(t.q))",
           "3 4 0 0 0 0 1 quat");
    prints("var a: mat<8, 8, i32>; a[2, 1] = 5; a[n, n] = 7; a[n - 1, 1] += 1\n"
           "print(a[3, 3], a[2, 1], a[n][:5])",
           "7 6 0 0 0 7 0");
    prints("a = mat22(1); a[2:] = 5; print(len(v[0][3:]), a[:, :0] == mat<0, 0, f32>(), a[n - 2, "
           "1:1].size)",
           "0 True 0");
    refuses("v[0][3:][n]", "nothing to index");
    faults("print(v[0][n])", IR_INDEX);
    refuses("v[0][3]", "the integer 3 is out of range for vec3");
    refuses("v[0][:n]", "must be a constant");
    refuses("v[0].w", "vec3 has no field 'w'");
}

static void array_elements_have_parts(void **state)
{
    (void)state;
    prints("v[1].y = 9; v[0][n - 1] += 5; v[-1][::2] = vec2(7, 8); print(v[0], v[1], v[1][n - 2])",
           "0 1 7 7 9 8 9");
    prints("m[1, -1] *= 2; m[0][1] -= 5; m[2, 0] |= 1; print(m[1][3], m[0, 1], m[(2, 0)])",
           "14 -4 9");
    prints("print(m.shape[0], m.shape[n - 2], m.ndim, m.size, len(m), m.dtype, v.dtype.dtype, "
           "v[0].length)",
           "3 4 2 12 3 i32 f32 3");
    faults("x[6] = 1", IR_INDEX);
    faults("print(x[-7])", IR_INDEX);
    faults("print(x[u64(-1)])", IR_INDEX);
    refuses("x[0, 0]", "has 1 dimension, but gets 2 indices");
    refuses("x[s]", "an index must be an integer, not f32");
    refuses("x[0] = n", "this element of 'x' needs f32, not i32");
}

static void an_extent_past_32_bits_is_a_fault(void **state)
{
    (void)state;
    const char *const sources[] = {"kernel k(a: u8[]) { a[0] = u8(len(a)) }",
                                   "kernel k(a: u8[]) { a[0] = u8(a.shape[0]) }",
                                   "kernel k(a: u8[]) { a[0] = u8(a.size) }"};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        language_run run = {0};
        assert_ok(lower_source(&run, sources[i]));
        uint8_t cell = 0;
        ir_array repeated = {&cell, {INT32_MAX}, {0}};
        const ir_arguments arguments = {{1, 1, 1, 1}, NULL, &repeated};
        assert_ok(ir_interpret(run.fn, &arguments, &run.fault));
        assert_int_equal(cell, UINT8_MAX);
        repeated.shape[0]++;
        assert_ok(ir_interpret(run.fn, &arguments, &run.fault));
        assert_int_equal(ir_at(run.fn, run.fault.site)->op, IR_ASSERT);
        finish_run(&run);
    }
}

static void slices_of_arrays_follow_python(void **state)
{
    (void)state;
    const char *show =
        "func show(a) { for i in 0..len(a) { printf(\"%v \", a[i]) }; printf(\"|\") }";
    prints_with(show, "show(x[1:n]); show(x[::-2]); show(x[-n:99]); show(x[n:1]); show(x[4:0:-n])",
                "1 2 |5 3 1 |3 4 5 ||4 1 |");
    prints_with(show,
                "show(m[:, 1]); show(m[1:][1][::n]); show(m[::-1, 1:][0]); show(x[1:][::2][1:])",
                "1 5 9 |8 11 |9 10 11 |3 5 |");
    prints(
        "row = m[0]; for i in 0..n { row[1] += 100; row = m[i] }; print(row[0], m[0, 1], m[1, 1])",
        "8 201 105");
    prints("a = m[:1]; a = m[1:, 0]; print(a[1], a.shape[1], vec3(*x[:3]), vec2(*x[4:0:-2]))",
           "8 0 0 1 2 4 2");
    faults("vec3(*x[4:7])", IR_INDEX);
    refuses("vec3(*x[3:])", "must be a constant");
    faults("print(x[:n][3])", IR_INDEX);
    faults("print(len(x[::(n - 3)]))", IR_ASSERT);
}

static void fixed_arrays_are_local(void **state)
{
    (void)state;
    prints_with(
        "func fill(a: i32[]) { for i in 0..len(a) { a[i] = i * i } }",
        "w = zeros((2, 4), i32); fill(w[1]); w[0, n] += 7; print(w[1, n], w[0, -1], w[0, 0])",
        "9 7 0");
    prints(
        "var w: vec2[4]; w[n].y = 2; w[n][n - 3] = 1; print(w[3], atomic_add(w, 3, vec2(1)), w[3])",
        "1 2 1 2 2 3");
    prints("for i in 0..n { if i < 9 { w = i32[2]() }; w[1] += i; printf(\"%d\", w[1]) }", "012");
    prints("for i in 0..n { if i == 0 { w = i32[2](); w[1] = 7 }; printf(\"%d\", w[1]) }", "777");
    prints("for i in 0..2 { for j in 0..n { if j == i { w = i32[4]() }; w[n] += 1; "
           "printf(\"%d\", w[n]) } }",
           "123412");
    refuses("for i in 0..n { w = i32[2](); if i == 0 { kept = w }; print(kept[0]) }",
            "'kept' may hold the fixed array of an earlier trip");
    faults("w = f32[3](); w[n] = 1", IR_INDEX);
    refuses("for i in 0..n { w = f32[3]() }; w[0] = 1", "made inside a loop that has ended");
    refuses("zeros(n)", "must be a constant");
}

static void structs_nest_and_hold_arrays(void **state)
{
    (void)state;
    const char *types = "struct Outer { inner: Inner, data: f32[] }\n"
                        "struct Inner {\n k: i32\n p: vec2\n}";
    prints_with(types,
                "o = Outer(data=x); o.inner.p.y = s; copy = o; o.inner.k = 1\n"
                "copy.data[0] = 9; print(copy.inner, o.inner.k, x[0])",
                "Inner(k=0, p=0 0.5) 1 9");
    prints_with(types, "o = Outer(); print(len(o.data)); o.data = x[2:]; print(o.data[n])", "0\n5");
    prints_with(types, "w = Inner[4](); w[n] = Inner(1, vec2(2, 3)); w[n].p.x = 7; print(w[3])",
                "Inner(k=1, p=7 3)");
    refuses_with(types, "Outer().iner", "no field 'iner'; did you mean 'inner'?");
    refuses_with("struct A { b: B }; struct B { a: A }", "A()", "defined in terms of itself");
}

static void atomics_give_the_value_before(void **state)
{
    (void)state;
    prints("print(atomic_add(x, 1, 2), atomic_sub(x, 1, s), atomic_max(x, 1, 9), "
           "atomic_min(x, 1, 4), atomic_exch(x, 1, 7), x[1])",
           "1 3 2.5 9 4 7");
    prints("print(atomic_or(m, 1, 1, 2), atomic_and(m, 1, 1, 6), atomic_xor(m[1], 1, 3), "
           "atomic_cas(m, 1, 1, 0, 8), atomic_cas(m, 1, 1, 5, 8), m[1, 1])",
           "5 7 6 5 5 8");
    prints("print(atomic_add(v, 1, value=v[0]), v[1])", "3 4 5 3 5 7");
    refuses("atomic_or(x, 0, 1)", "cannot work on elements of f32");
    refuses("atomic_add(m, 0, 1)", "an index for each of this array's 2 dimensions");
}

static void printf_checks_its_format(void **state)
{
    (void)state;
    prints(
        "printf(\"%03d|%5.2f|%llx|%d|%s|%v|%c|100%%\", n, s, i64(-1), u32(-1), \"5%\", v[0], 65)",
        "003| 0.50|ffffffffffffffff|4294967295|5%|0 1 2|A|100%");
    prints("print(m, f16(s), vec<40, i32>(n)[38:])", "array(shape=(3, 4), dtype=i32) 0.5 3 3");
    refuses("printf(\"%d\", s)", "%d cannot print f32");
    refuses("printf(\"%n\", n)", "unknown conversion");
    refuses("printf(\"%d %d\", n)", "more conversions than arguments");
    refuses("printf(\"\", n)", "fewer conversions than arguments");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literals_take_the_type_of_their_context),
        cmocka_unit_test(values_made_from_literals_keep_their_precision),
        cmocka_unit_test(min_and_max_take_many_scalars),
        cmocka_unit_test(an_unused_operation_is_refused),
        cmocka_unit_test(conversions_wrap_and_saturate),
        cmocka_unit_test(integer_division_has_three_forms),
        cmocka_unit_test(operators_have_python_precedence),
        cmocka_unit_test(any_two_numbers_compare),
        cmocka_unit_test(logic_short_circuits),
        cmocka_unit_test(types_construct_values),
        cmocka_unit_test(operators_work_on_components),
        cmocka_unit_test(vectors_and_matrices_have_parts),
        cmocka_unit_test(array_elements_have_parts),
        cmocka_unit_test(an_extent_past_32_bits_is_a_fault),
        cmocka_unit_test(slices_of_arrays_follow_python),
        cmocka_unit_test(fixed_arrays_are_local),
        cmocka_unit_test(structs_nest_and_hold_arrays),
        cmocka_unit_test(atomics_give_the_value_before),
        cmocka_unit_test(printf_checks_its_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
