/* grad(f) and custom derivatives. grad(f) runs the rules, so the interpreter can check both. */
#include "tests/c/language.h"

static void grad_differentiates_a_function(void **state)
{
    (void)state;
    prints_with(
        "func cube(a) { return a * a * a }",
        "print(grad(cube)(x[2]), grad(grad(cube))(x[2]), grad(sqrt)(x[4]), grad(cube)(3.0))",
        "12 12 0.25 27");
    prints_with("func f(p: vec3, k: i32, w: f64) { return f64(dot(p, p)) * w * f64(k) }",
                "print(grad(f)(v[0], n, 0.5), grad(f)(w=1, k=2, p=v[0]))",
                "(0 3 6, 0, 15) (0 4 8, 0, 10)");
    prints_with("func f(a, data) { for i in 0..len(data) { if i > 2 { return a }; a *= data[i] }\n"
                "return a }",
                "if n > 1 { d = grad(f)(s, x[2:]) }; print(d)", "24");
    refuses_with("func f(a) { return a, a }", "grad(f)(s)", "'f' returns (f32, f32)");
    refuses_with("func f(a, b) { b[0] = a; return a }", "grad(f)(s, x)", "writes to 'x'");
}

static void a_grad_func_replaces_the_derivative(void **state)
{
    (void)state;
    prints_with("func f(a) { return a * a }; grad func f(a, g) { adjoint[a] += 7 * g }\n"
                "replay func f(a) { return a * a }; func h(a) { return 2 * f(a) }",
                "print(h(s), grad(h)(s))", "0.5 14");
    prints_with("func f(p: vec2, k: i32) { return p.x, p.y * 2 }\n"
                "grad func f(p: vec2, k: i32, a: f32, b: f32) {\n"
                "  if k > 1 { adjoint[p][1] = a; return }; adjoint[p] += vec2(b) }\n"
                "func h(p, k) { let a, b = f(p, k); return 3 * a + 5 * b }",
                "print(grad(h)(vec2(s), n)[0], grad(h)(vec2(s), n - 3)[0])", "0 3 5 5");
    prints_with(
        "func f(a) { return a * a }; grad func f(a, g) { adjoint[a] += 10 * grad(f)(a) * g }",
        "print(grad(f)(s))", "10");
}

static void a_grad_func_serves_only_its_overload(void **state)
{
    (void)state;
    prints_with("func f(a: f32) { return a }; func f(a: f64) { return a }\n"
                "func f(a: f32, b: f32) { return a * b }\n"
                "grad func f(a: f64, g: f64) { adjoint[a] += 5 * g }\n"
                "grad func f(a: f32, b: f32, g: f32) { adjoint[b] += 9 * g }",
                "print(grad(f)(s), grad(f)(f64(s)), grad(f)(s, s))", "1 5 (0, 9)");
    refuses_with("func f(a: f32) { return a }; grad func f(a: f32) {}", "f(s)",
                 "must take the parameters of 'f', then the gradient of each result");
    refuses_with("func f(a: f32) { return a }; grad func f(a: f32, g: f32) { adjoint[g] += 1 }",
                 "f(s)", "takes one of the parameters of 'f'");
    refuses_with("func f(a: f32) { return a }; grad func f(a: i32, g: f32) {}", "f(s)",
                 "test.aj:4:40: this derivative fits no func 'f'");
}

static void stop_gradient_cuts_a_path(void **state)
{
    (void)state;
    prints_with("func f(p) { return dot(p, stop_gradient(p)) }", "print(grad(f)(v[1]))", "3 4 5");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grad_differentiates_a_function),
        cmocka_unit_test(a_grad_func_replaces_the_derivative),
        cmocka_unit_test(a_grad_func_serves_only_its_overload),
        cmocka_unit_test(stop_gradient_cuts_a_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
