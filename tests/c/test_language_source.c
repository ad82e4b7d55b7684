/* Kernel IR as text: encodings, locations, limits, and what a program tells the runtime. */
#include "codegen/front/syntax.h"
#include "support/embedded.h"
#include "support/text.h"
#include "tests/c/language.h"

static void errors_show_the_line_with_a_caret(void **state)
{
    (void)state;
    refuses_source("kernel k(speed: f32[]) {\n\tspeed[0] = sped[1]\n}",
                   "test.aj:2:13: 'sped' is not defined; did you mean 'speed'?\n"
                   "    \tspeed[0] = sped[1]\n"
                   "    \t           ^");
    refuses("lenght(v[0])", "did you mean 'length'?");
    refuses("float(n)", "did you mean 'f32'?");
    refuses_source("kernel k(x: vec33) {}", "test.aj:1:13: 'vec33' is not defined");
}

static void errors_name_the_calls_that_led_there(void **state)
{
    (void)state;
    refuses_source("func f(a) { return a + 0.5 }\nkernel k(n: i32) {\n f(n)\n}",
                   "test.aj:1:22: '+' cannot take i32 and a float literal");
    assert_non_null(strstr(aj_last_error(), "\n  in 'f', called at test.aj:3"));
    refuses("\nexpect_eq(n, v[0])", "test.aj:3:1: ");
    assert_null(strstr(aj_last_error(), "library/"));
}

static void library_code_has_the_location_of_its_call(void **state)
{
    (void)state;
    language_run run = {0};
    assert_ok(lower_statements(&run, "", "v[0] = normalize(cross(v[0], v[1]))"));
    for (ir_value at = 1; at < run.fn->insts.count; at++)
        assert_string_equal(ir_at(run.fn, at)->loc->file, "test.aj");
    finish_run(&run);
}

static void directives_point_into_other_text(void **state)
{
    (void)state;
    refuses_source("#file \"<cell \\\"1\\\">\"\nkernel k(n: i32) {\n#line 12 \"  y = n * 0.5\"\n"
                   "y = n #column 9 * 0.5\n}",
                   "<cell \"1\">:12:9: '*' cannot take i32 and a float literal");
    assert_non_null(strstr(aj_last_error(), "\n      y = n * 0.5\n            ^"));
}

static void syntax_errors_say_what_was_expected(void **state)
{
    (void)state;
    refuses("a = (1 +", "expected a value, not '}'");
    refuses("a = 1 b = 2", "expected a new line or ';', not 'b'");
    refuses("let in = 1", "'in' is a keyword; as a name, write `in`");
    refuses("a = 1.0f", "numbers take no suffix");
    refuses("f(1) = 2", "only a variable, an element or a field can be assigned");
    refuses("print(\"a)", "no closing quote");
    refuses("# note", "a comment starts with //");
    refuses("/* note", "no closing */");
    refuses("if n > 1 {", "this '{' has no closing '}'");
    refuses_source("kernel k() {}\nkernel k() {}", "'k' is already declared, on line 1");
    refuses("k()", "'k' is a kernel; only a func can be called");
    refuses_source("kernel k(a: f32, a: f32) {}", "two parameters are named 'a'");
    refuses_source("grad func f(a, g) {}", "no func 'f'");
}

static void statements_continue_over_lines(void **state)
{
    (void)state;
    prints("a = 1 +\n 2 // two\nb = (a\n - 1) /* one\n */\nif a > b { print(a, b) }\nelse { }",
           "3 2");
    prints("var a: array<vec<3, f32>, 1>= v; print(a[1].x, \"\"\"a\\n\r\n\"b\" \"\"\")",
           "3 a\\n\n\"b\" ");
}

static void encodings_do_not_matter(void **state)
{
    (void)state;
    prints("\tgr\xC3\xB6\xC3\x9F"
           "e = 1.5 // \xE2\x82\xAC\r\nprint(gr\xC3\xB6\xC3\x9F"
           "e)\r\n",
           "1.5");
    refuses_source("\xEF\xBB\xBFkernel k() {\r\n\r\n  qqqq\r\n}",
                   "test.aj:3:3: 'qqqq' is not defined\n      qqqq\n      ^");

    static const char utf16[][6] = {"\xFF\xFEk\0e", "\xFE\xFF\0k\0", "k\0e\0r"};
    for (size_t i = 0; i < COUNT_OF(utf16); i++) {
        program *parsed = NULL;
        assert_int_equal(program_parse("a.aj", utf16[i], sizeof utf16[i], &parsed), AJ_ERR_SOURCE);
        assert_string_equal(aj_last_error(), "a.aj: the source is in UTF-16; save it as UTF-8");
    }
    refuses_source("kernel k() {}\n// caf\xE9 noir\nconst caf\xE9 = 1",
                   "test.aj:3:7: this name is not UTF-8");
}

static void numbers_round_correctly(void **state)
{
    (void)state;
    prints("printf(\"%a %a %a %a\", 0.1, 4.9406564584124654e-324, 9007199254740993.0000001, 1e999)",
           "0x1.999999999999ap-4 0x0.0000000000001p-1022 0x1.0000000000001p+53 inf");
}

static void refuses_repeated(const char *start, const char *repeated, int times, const char *end,
                             const char *message)
{
    arena memory = {0};
    text source = {.memory = &memory};
    text_puts(&source, start);
    for (int i = 0; i < times; i++)
        text_puts(&source, repeated);
    text_puts(&source, end);
    refuses_source(text_string(&source), message);
    arena_free(&memory);
}

static void oversized_sources_are_refused(void **state)
{
    (void)state;
    const int many = 100000;
    const char *const nested[] = {
        "(", "{", "-", "not ", "a[", "a.", "2 ** ", "if a {} else ", "1 if a else ", "vec<"};
    for (size_t i = 0; i < COUNT_OF(nested); i++)
        refuses_repeated("kernel k(a: i32) { ", nested[i], many, "a }", "nested over 256 deep");
    refuses_repeated("kernel k(a: i32) { a", " + a", many, " }", "nest over 1024 deep");
    refuses_repeated("kernel k(a: i32) { a", " < a", many, " }", "deep");
    refuses_repeated("kernel k() { a = (1, 1)\n", "let a = (a, a)\n", many, "}", "at most");
    refuses_repeated("", "                ", (1 << 20) + 1, "", "over 16 MiB");
    refuses("static for i in 0..1 << 30 { }", "too many steps");
    refuses("static for i in 0..300000 { s = s * s + x[0] }", "grows past");
    refuses("mat<1000, 1000, f32>()", "0 to 65536 components");
    refuses("zeros((1000, 1000))", "at most 1 MiB");
}

static void programs_describe_their_kernels(void **state)
{
    (void)state;
    const char *source =
        "kernel a(p: P, x: T[], y) options(block_dim=2 * SIZE, fast_math=true) {\n"
        "  let i, j = tid(); x[i] = T(p.q.k) }\n"
        "kernel b() {}\n"
        "const SIZE = 32; struct P { b: bool, data: f32[,], q: struct Q { k: i16 } }";
    language_run run = {0};
    assert_ok(program_parse("test.aj", source, strlen(source), &run.parsed));
    assert_int_equal(program_kernel_count(run.parsed), 2);
    const kernel_info *a = program_kernel(run.parsed, 0);
    assert_string_equal(a->params[0].type->name, "P");
    assert_null(a->params[1].type);
    assert_null(a->params[2].type);
    assert_string_equal(a->options[0].name, "block_dim");
    assert_int_equal(a->options[0].value, 64);
    assert_int_equal(a->options[1].value, 1);

    const type *types[] = {a->params[0].type, NULL, NULL};
    assert_ok(type_parse("f64[]", &types[1]));
    assert_ok(type_parse("vec2", &types[2]));
    assert_ok(front_lower(&run.memory, run.parsed, a, types, &run.fn));
    assert_int_equal(run.fn->rank, 2);
    assert_string_equal(run.fn->roots.items[0].name, "p.data");
    assert_int_equal(run.fn->roots.items[0].offset, 8);
    assert_string_equal(run.fn->params.items[1].name, "p.q.k");
    assert_int_equal(run.fn->params.items[1].offset, 16);
    assert_int_equal(run.fn->params.items[3].argument, 2);

    types[1] = types[2];
    assert_int_equal(front_lower(&run.memory, run.parsed, a, types, &run.fn), AJ_ERR_TYPE);
    assert_string_equal(aj_last_error(), "kernel 'a': 'x' needs T[], not vec2");
    finish_run(&run);
}

static void types_are_interned_with_c_layouts(void **state)
{
    (void)state;
    struct expected {
        bool a;
        double b[3];
        int16_t c;
    };
    const type *parsed = NULL;
    const type *again = NULL;
    assert_ok(type_parse("struct `a b`{a:bool\n`if`:vec<3,f64>,c:i16}", &parsed));
    assert_string_equal(parsed->spelling, "struct `a b` { a: bool, `if`: vec3d, c: i16 }");
    assert_int_equal(parsed->size, sizeof(struct expected));
    assert_int_equal(parsed->leaves[4].offset, offsetof(struct expected, c));
    assert_ok(type_parse(parsed->spelling, &again));
    assert_ptr_equal(parsed, again);
    assert_ok(type_parse("struct `a b` { a: bool }", &again));
    assert_ptr_not_equal(parsed, again);

    const char *const wrong[] = {"",        "vec5",  "quat<i32>", "f32[,,,,]",
                                 "f32[][]", "f32 x", "3",         "T"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(type_parse(wrong[i], &parsed), AJ_ERR_TYPE);
}

static void one_call_stores_its_result(void **state)
{
    (void)state;
    const char *source = "func f() { return 7, cross(vec3(1, 0, 0), vec3(0, 2, 0)) }";
    language_run run = {0};
    const type *result = NULL;
    assert_ok(program_parse("test.aj", source, strlen(source), &run.parsed));
    assert_ok(front_lower_call(&run.memory, run.parsed, "f", &run.fn, &result));
    assert_string_equal(result->spelling, "(i32, vec3)");
    struct {
        int32_t number;
        float vector[3];
    } stored = {0};
    ir_array root = {&stored, {1}, {sizeof stored}};
    assert_ok(ir_interpret(run.fn, &(ir_arguments){{1, 1, 1, 1}, NULL, &root}, &run.fault));
    assert_int_equal(stored.number, 7);
    assert_true(stored.vector[2] == 2);
    assert_int_equal(front_lower_call(&run.memory, run.parsed, "g", &run.fn, &result),
                     AJ_ERR_NOT_FOUND);
    finish_run(&run);
}

/* The library is indexed by its lines, so a declaration that starts oddly would go missing. */
static void expect_file_is_indexed(void *context)
{
    const embedded_file *file = context;
    arena memory = {0};
    lexer in = lexer_start(&memory, file->path, file->text, 1);
    for (const declaration *d = parse_declaration(&in); d; d = parse_declaration(&in)) {
        const declaration *found = library_find(d->name);
        while (found && (found->loc.line != d->loc.line || found->loc.file != d->loc.file))
            found = found->earlier;
        if (!found)
            fail_msg("%s:%u: '%s' is not indexed", file->path, d->loc.line, d->name);
    }
    arena_free(&memory);
}

static void the_whole_library_parses_and_is_indexed(void **state)
{
    (void)state;
    unsigned files = 0;
    for (const embedded_file *file = embedded_files; file->path; file++) {
        if (strstr(file->path, "library/")) {
            assert_ok(attempt(expect_file_is_indexed, (void *)file));
            files++;
        }
    }
    assert_int_not_equal(files, 0);
}

static bool starts_a_declaration(const char *example)
{
    static const char *const openings[] = {"struct ", "func ", "native ", "kernel "};
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        if (strncmp(example, openings[i], strlen(openings[i])) == 0)
            return true;
    }
    return false;
}

static void the_examples_in_the_reference_load(void **state)
{
    (void)state;
    static char page[1 << 16];
    static const char fence[] = "```\n";
    FILE *file = fopen("docs/kernel-ir.md", "r");
    assert_non_null(file);
    assert_in_range(fread(page, 1, sizeof page - 1, file), 1, sizeof page - 2);
    (void)fclose(file);

    unsigned loaded = 0;
    for (const char *start = strstr(page, fence); start;) {
        start += strlen(fence);
        const char *end = strstr(start, fence);
        assert_non_null(end);
        if (starts_a_declaration(start)) {
            program *parsed = NULL;
            assert_ok(program_parse("kernel-ir.md", start, (size_t)(end - start), &parsed));
            program_free(parsed);
            loaded++;
        }
        start = strstr(end + 1, fence);
    }
    assert_int_not_equal(loaded, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_show_the_line_with_a_caret),
        cmocka_unit_test(errors_name_the_calls_that_led_there),
        cmocka_unit_test(library_code_has_the_location_of_its_call),
        cmocka_unit_test(directives_point_into_other_text),
        cmocka_unit_test(syntax_errors_say_what_was_expected),
        cmocka_unit_test(statements_continue_over_lines),
        cmocka_unit_test(encodings_do_not_matter),
        cmocka_unit_test(numbers_round_correctly),
        cmocka_unit_test(oversized_sources_are_refused),
        cmocka_unit_test(programs_describe_their_kernels),
        cmocka_unit_test(types_are_interned_with_c_layouts),
        cmocka_unit_test(one_call_stores_its_result),
        cmocka_unit_test(the_whole_library_parses_and_is_indexed),
        cmocka_unit_test(the_examples_in_the_reference_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
