#include "codegen/front/front.h"
#include "codegen/ir/interpret.h"
#include "runtime/device/cuda/executable.h"

#include "tests/c/helpers/gpu.h"

#include <string.h>

enum {
    CHECKED_ARCHITECTURE = 90,
    MAX_UNROLL = 16,
    VALUES = 4
};

aj_device *gpu_device(void)
{
    aj_device *device = NULL;
    return cuda_backend.open(0, &device) == AJ_OK ? device : NULL;
}

void gpu_finish(void)
{
    if (gpu_device())
        return;
    print_message("Not run on a GPU: %s\n", aj_last_error());
    skip();
}

static ir_type scalar_of(const ir_func *fn, int32_t root)
{
    for (ir_value v = 1; v < fn->insts.count; v++)
        if (ir_is_access(ir_at(fn, v)->op) && ir_at(fn, v)->root == root)
            return ir_type_of(fn, v);
    return IR_U8;
}

static void make_array(gpu_trial *trial, int32_t root, const gpu_case *wanted)
{
    const ir_root *info = &trial->fn->roots.items[root];
    gpu_array *array = &trial->arrays[root];
    *array = (gpu_array){scalar_of(trial->fn, root), .bytes = info->element_size, wanted->lead};
    for (uint32_t axis = info->ndim; axis-- > 0;) {
        array->view.shape[axis] = wanted->shapes[root][axis];
        array->view.strides[axis] = (int64_t)array->bytes;
        array->bytes *= (size_t)wanted->shapes[root][axis];
    }
    char *data = arena_alloc(&trial->memory, array->bytes, 1);
    array->view.data = data;

    uint64_t state = (uint64_t)root + 1;
    for (size_t at = 0; at < array->bytes; at += ir_type_size(array->scalar)) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        double value = (double)((state >> 40) % VALUES);
        ir_write_scalar(array->scalar, data + at, ir_from_double(array->scalar, value));
    }
}

static ir_arguments arguments_of(const gpu_trial *trial, ir_array *roots)
{
    ir_arguments arguments = {.params = trial->params, .roots = roots};
    memcpy(arguments.dim, trial->dim, sizeof arguments.dim);
    for (uint32_t i = 0; i < trial->fn->roots.count; i++)
        roots[i] = trial->arrays[i].view;
    return arguments;
}

/* As a launch does, so that the checks which cannot fail are gone. */
static uint64_t proven_checks(gpu_trial *trial)
{
    const range_test *test = NULL;
    ir_array roots[GPU_MAX_ARRAYS];
    ir_arguments arguments = arguments_of(trial, roots);
    assert_ok(codegen_range_test(&trial->memory, trial->fn, &test));
    return range_test_run(test, &arguments);
}

void gpu_trial_adopt(gpu_trial *trial, const ir_func *lowered, const gpu_case *wanted)
{
    uint32_t rank = 0;
    for (int axis = 0; axis < AJ_MAX_DIMS; axis++) {
        trial->dim[axis] = wanted->dim[axis] ? wanted->dim[axis] : 1;
        rank += wanted->dim[axis] != 0;
    }
    ir_facts facts[GPU_MAX_ARRAYS];
    for (uint32_t i = 0; i < GPU_MAX_ARRAYS; i++)
        facts[i] = (ir_facts){.contiguous = !wanted->wide, .wide = wanted->wide, .alias = i};

    codegen_options options = {
        .target = cuda_target, .max_unroll = MAX_UNROLL, .check_bounds = wanted->checked};
    const ir_func *prepared = NULL;
    assert_ok(codegen_prepare(&trial->memory, lowered, &options, &prepared));
    assert_ok(codegen_forward(&trial->memory, prepared, &trial->fn));

    trial->options.block_dim = wanted->block_dim;
    for (uint32_t i = 0; i < trial->fn->params.count; i++)
        trial->params[i] = ir_from_double(trial->fn->params.items[i].type, wanted->params[i]);
    for (uint32_t root = 0; root < trial->fn->roots.count; root++)
        make_array(trial, (int32_t)root, wanted);
    uint64_t proven = proven_checks(trial);
    assert_ok(codegen_specialise(&trial->memory, trial->fn, facts, rank, proven, &trial->fn));
}

void gpu_trial_open(gpu_trial *trial, const gpu_case *wanted)
{
    *trial = (gpu_trial){0};
    const ir_func *lowered = NULL;
    assert_ok(program_parse("case.aj", wanted->source, strlen(wanted->source), &trial->parsed));
    const kernel_info *kernel = program_kernel(trial->parsed, 0);
    assert_ok(front_lower(&trial->memory, trial->parsed, kernel, NULL, &lowered));
    gpu_trial_adopt(trial, lowered, wanted);
}

void gpu_trial_close(gpu_trial *trial)
{
    arena_free(&trial->memory);
    if (trial->parsed)
        program_free(trial->parsed);
    trial->parsed = NULL;
}

cuda_kernel gpu_emit(gpu_trial *trial, cuda_variant variant)
{
    cuda_kernel kernel;
    assert_ok(emit_cuda(&trial->memory, trial->fn, trial->options.block_dim, variant, &kernel));
    return kernel;
}

void gpu_compile(gpu_trial *trial, int architecture)
{
    if (compiler_find((gpu_model){.architecture = architecture}) != AJ_OK) {
        print_message("%s\n", aj_last_error());
        gpu_trial_close(trial);
        skip();
    }
    bool large = (int64_t)trial->dim[0] * trial->dim[1] * trial->dim[2] >= GPU_LARGE;
    cuda_variant variant = {.misaligned = trial->arrays[0].lead != 0, .large = large};
    if (large)
        variant.tables = gpu_emit(trial, variant).possible_tables & 1;
    assert_ok(cuda_check_variant(trial->fn, &trial->options, architecture, variant));
}

aj_status gpu_run(gpu_trial *trial, void **results)
{
    aj_device *device = gpu_device();
    uint32_t count = trial->fn->roots.count;
    ir_array roots[GPU_MAX_ARRAYS];
    void *blocks[GPU_MAX_ARRAYS];
    ir_arguments arguments = arguments_of(trial, roots);
    for (uint32_t i = 0; i < count; i++) {
        const gpu_array *array = &trial->arrays[i];
        assert_ok(cuda_backend.allocate(device, array->lead + array->bytes, false, &blocks[i]));
        roots[i].data = (char *)blocks[i] + array->lead;
        assert_ok(cuda_backend.upload(device, roots[i].data, array->view.data, array->bytes));
    }

    executable *code = NULL;
    assert_ok(cuda_backend.build(device, trial->fn, &trial->options, &code));
    assert_ok(cuda_backend.launch(code, &arguments));
    aj_status status = cuda_backend.synchronize(device);
    cuda_backend.unload(code);

    for (uint32_t i = 0; i < count; i++) {
        const gpu_array *array = &trial->arrays[i];
        results[i] = arena_alloc(&trial->memory, array->bytes, 1);
        assert_ok(cuda_backend.download(device, results[i], roots[i].data, array->bytes));
        cuda_backend.free(device, blocks[i], array->lead + array->bytes);
    }
    return status;
}

ir_fault gpu_interpret(gpu_trial *trial)
{
    ir_array roots[GPU_MAX_ARRAYS];
    ir_arguments arguments = arguments_of(trial, roots);
    ir_fault fault;
    assert_ok(ir_interpret(trial->fn, &arguments, &fault));
    return fault;
}

static void compare_array(const gpu_trial *trial, uint32_t root, const char *result)
{
    const gpu_array *array = &trial->arrays[root];
    ir_type scalar = array->scalar;
    for (size_t at = 0; at < array->bytes; at += ir_type_size(scalar)) {
        ir_bits got = ir_read_scalar(scalar, result + at);
        ir_bits wanted = ir_read_scalar(scalar, (const char *)array->view.data + at);
        bool equal_floats =
            ir_is_float(scalar) && ir_to_double(scalar, got) == ir_to_double(scalar, wanted);
        if (got != wanted && !equal_floats)
            fail_msg("%s, block_dim %u: scalar %zu of '%s' is %.17g, not %.17g", trial->fn->name,
                     trial->options.block_dim, at / ir_type_size(scalar),
                     trial->fn->roots.items[root].name, ir_to_double(scalar, got),
                     ir_to_double(scalar, wanted));
    }
}

void gpu_compare(gpu_trial *trial)
{
    if (!gpu_device()) {
        gpu_compile(trial, CHECKED_ARCHITECTURE);
        return;
    }
    void *results[GPU_MAX_ARRAYS] = {NULL};
    assert_ok(gpu_run(trial, results));
    assert_int_equal(gpu_interpret(trial).site, 0);
    for (uint32_t root = 0; root < trial->fn->roots.count; root++)
        compare_array(trial, root, results[root]);
}

void gpu_check(const gpu_case *wanted)
{
    gpu_trial trial;
    gpu_trial_open(&trial, wanted);
    gpu_compare(&trial);
    gpu_trial_close(&trial);
}
