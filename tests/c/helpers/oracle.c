#include "tests/c/helpers/oracle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "codegen/front/front.h"
#include "codegen/ir/interpret.h"
#include "tests/c/helpers/unit.h"

enum {
    MOST_ARRAYS = 12,
    MOST_PARAMS = 8,
    DISTINCT_VALUES = 23,
    MOST_FILLED_BYTES = 8 << 20,
    WIDEST_REGISTER = 64
};

typedef struct {
    char *mapping;
    size_t length;
    char *start;
    size_t bytes;
} buffer;

typedef struct {
    ir_arguments arguments;
    ir_array arrays[MOST_ARRAYS];
    buffer buffers[MOST_ARRAYS];
    ir_bits params[MOST_PARAMS];
} inputs;

typedef struct {
    arena memory;
    program *parsed;
    const ir_func *fn;
    inputs given;
} setup;

const ir_func *specialise_for(arena *memory, const aj_device *device, const ir_func *lowered,
                              const ir_facts *facts, uint32_t rank, const ir_arguments *arguments)
{
    codegen_options options = {.target = device->target, .max_unroll = 4, .check_bounds = true};
    const ir_func *fn = NULL;
    const range_test *test = NULL;
    assert_ok(codegen_prepare(memory, lowered, &options, &fn));
    assert_ok(codegen_forward(memory, fn, &fn));
    assert_ok(codegen_range_test(memory, fn, &test));
    uint64_t proven = arguments ? range_test_run(test, arguments) : 0;
    assert_ok(codegen_specialise(memory, fn, facts, rank, proven, &fn));
    return fn;
}

static buffer guarded_buffer(size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    buffer made = {.length = (bytes + page - 1) / page * page + page, .bytes = bytes};
    made.mapping =
        mmap(NULL, made.length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(made.mapping, MAP_FAILED);
    assert_int_equal(mprotect(made.mapping + made.length - page, page, PROT_NONE), 0);
    made.start = made.mapping + made.length - page - bytes;
    return made;
}

static ir_type first_type_in(const ir_func *fn, uint32_t root)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_is_access(ir_at(fn, v)->op) && ir_at(fn, v)->root == (int32_t)root)
            return ir_type_of(fn, v);
    }
    return IR_U8;
}

static void fill(buffer *memory, ir_type scalar, uint32_t seed)
{
    size_t size = ir_type_size(scalar);
    uint32_t state = seed;
    for (size_t at = 0; at + size <= memory->bytes && at < MOST_FILLED_BYTES; at += size) {
        state = state * 1664525U + 1013904223U;
        uint32_t value = (state >> 16) % (scalar == IR_BOOL ? 2 : DISTINCT_VALUES);
        ir_write_scalar(scalar, memory->start + at, ir_from_double(scalar, value));
    }
}

static void make_array(const scenario *s, const ir_func *fn, uint32_t index, inputs *made)
{
    const ir_root *root = &fn->roots.items[index];
    ir_array *array = &made->arrays[index];
    int64_t spacing = s->spacing ? s->spacing : 1;
    int64_t bytes = root->element_size * llabs(spacing);
    for (uint32_t axis = root->ndim; axis-- > 0;) {
        array->shape[axis] = s->shape[axis] ? s->shape[axis] : made->arguments.dim[axis];
        if (index == 0 && axis == 0 && s->first_extent)
            array->shape[axis] = s->first_extent;
        array->strides[axis] = bytes;
        bytes *= array->shape[axis];
    }
    made->buffers[index] =
        guarded_buffer((size_t)bytes + (s->overlapping ? root->element_size : 0));
    fill(&made->buffers[index], first_type_in(fn, index), index);
    char *data = made->buffers[index].start;
    if (s->overlapping && index == 1)
        data = made->buffers[0].start + root->element_size;
    if (spacing < 0) {
        uint32_t last = root->ndim - 1;
        data += (array->shape[last] - 1) * array->strides[last];
        array->strides[last] *= -1;
    }
    array->data = data;
    for (int32_t i = 0; s->table && index == 0 && i < array->shape[0]; i++)
        ir_write_scalar(IR_I32, data + i * array->strides[0], (ir_bits)s->table(i));
}

static void make_inputs(const scenario *s, const ir_func *fn, inputs *made)
{
    assert_true(fn->roots.count <= MOST_ARRAYS && fn->params.count <= MOST_PARAMS);
    *made = (inputs){.arguments = {.params = made->params, .roots = made->arrays}};
    for (int axis = 0; axis < AJ_MAX_DIMS; axis++)
        made->arguments.dim[axis] = s->dim[axis] ? s->dim[axis] : 1;
    for (uint32_t i = 0; i < fn->params.count; i++)
        made->params[i] = ir_from_double(fn->params.items[i].type, s->scalar);
    for (uint32_t i = 0; i < fn->roots.count; i++)
        make_array(s, fn, i, made);
}

static void free_inputs(inputs *made)
{
    for (int i = 0; i < MOST_ARRAYS && made->buffers[i].mapping; i++)
        munmap(made->buffers[i].mapping, made->buffers[i].length);
}

static void set_up(const scenario *s, const aj_device *device, setup *out)
{
    *out = (setup){0};
    const ir_func *lowered = NULL;
    assert_ok(program_parse("case.aj", s->source, strlen(s->source), &out->parsed));
    assert_ok(
        front_lower(&out->memory, out->parsed, program_kernel(out->parsed, 0), NULL, &lowered));
    make_inputs(s, lowered, &out->given);

    ir_facts facts[MOST_ARRAYS];
    for (uint32_t i = 0; i < MOST_ARRAYS; i++)
        facts[i] = (ir_facts){.contiguous = s->spacing == 0,
                              .wide = s->wide,
                              .alias = s->overlapping && i == 1 ? 0 : i};
    uint32_t rank = 0;
    while (rank < AJ_MAX_DIMS && s->dim[rank])
        rank++;
    out->fn = specialise_for(&out->memory, device, lowered, facts, rank,
                             s->keeps_checks ? NULL : &out->given.arguments);
    free_inputs(&out->given);
    make_inputs(s, out->fn, &out->given);
}

static void tear_down(setup *made)
{
    free_inputs(&made->given);
    arena_free(&made->memory);
    program_free(made->parsed);
}

static aj_status run_compiled(const scenario *s, aj_device *device, const setup *made)
{
    executable *code = NULL;
    assert_ok(cpu_backend.build(device, made->fn, &(build_options){.serial = s->serial}, &code));
    aj_status status = cpu_backend.launch(code, &made->given.arguments);
    cpu_backend.unload(code);
    return status;
}

static void compare(const setup *got, const inputs *expected, const char *level)
{
    for (uint32_t i = 0; i < got->fn->roots.count; i++) {
        const buffer *mine = &got->given.buffers[i];
        for (size_t at = 0; at < mine->bytes; at++) {
            if (mine->start[at] != expected->buffers[i].start[at])
                fail_msg("%s, %s: byte %zu of '%s' differs", got->fn->name, level, at,
                         got->fn->roots.items[i].name);
        }
    }
}

void expect_as_interpreted(scenario s)
{
    inputs expected;
    for (uint32_t level = 0; level < cpu_level_count(); level++) {
        setup made;
        set_up(&s, cpu_device_at(level), &made);
        if (level == 0) {
            ir_fault fault;
            make_inputs(&s, made.fn, &expected);
            assert_ok(ir_interpret(made.fn, &expected.arguments, &fault));
            assert_int_equal(fault.site, 0);
        }
        assert_ok(run_compiled(&s, cpu_device_at(level), &made));
        compare(&made, &expected, cpu_levels[level].name);
        tear_down(&made);
    }
    if (cpu_level_count())
        free_inputs(&expected);
}

void expect_as_serial(scenario s)
{
    aj_device *device = cpu_device_at(cpu_level_count() - 1);
    setup made[2];
    for (int serial = 0; serial < 2; serial++) {
        s.serial = serial;
        set_up(&s, device, &made[serial]);
        assert_ok(run_compiled(&s, device, &made[serial]));
    }
    compare(&made[0], &made[1].given, "in parallel");
    tear_down(&made[0]);
    tear_down(&made[1]);
}

void expect_fault_as_interpreted(scenario s, const char *part)
{
    for (uint32_t level = 0; level < cpu_level_count(); level++) {
        setup made;
        set_up(&s, cpu_device_at(level), &made);
        assert_int_equal(run_compiled(&s, cpu_device_at(level), &made), AJ_ERR_FAULT);
        const char *message = arena_printf(&made.memory, "%s", aj_last_error());
        if (!strstr(message, part))
            fail_msg("no \"%s\" in: %s", part, message);

        ir_fault fault;
        assert_ok(ir_interpret(made.fn, &made.given.arguments, &fault));
        int32_t root = ir_at(made.fn, fault.site)->root;
        (void)report_fault(made.fn, &fault,
                           root == IR_NO_ROOT ? NULL : made.given.arrays[root].shape);
        assert_string_equal(message, aj_last_error());
        tear_down(&made);
    }
}

static simd_kernel emit_widest(const scenario *s, setup *made)
{
    simd_options options = {.register_bytes = WIDEST_REGISTER, .masked_memory = true};
    options.serial = s->serial;
    simd_kernel kernel;
    set_up(s, cpu_device_at(0), made);
    assert_ok(simd_emit(&made->memory, made->fn, &options, &kernel));
    return kernel;
}

const char *code_of(scenario s)
{
    static char code[1 << 16];
    setup made;
    simd_kernel kernel = emit_widest(&s, &made);
    int length = snprintf(code, sizeof code, "AJ_LANES %u\n%s", kernel.lanes,
                          strstr(kernel.source, SIMD_ENTRY));
    assert_in_range(length, 1, sizeof code - 1);
    tear_down(&made);
    return code;
}

schedule schedule_of(scenario s, uint32_t workers)
{
    setup made;
    simd_kernel kernel = emit_widest(&s, &made);
    schedule plan = schedule_launch(&kernel, &made.given.arguments, workers, false, true);
    tear_down(&made);
    return plan;
}

uint32_t swap_of(scenario s)
{
    setup made;
    simd_kernel kernel = emit_widest(&s, &made);
    uint32_t swap = schedule_swap(&kernel, &made.given.arguments);
    tear_down(&made);
    return swap;
}
