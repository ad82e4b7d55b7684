/* A libFuzzer target: any contents, sealed with a right checksum, are refused with a message, or
 * give a bundle whose formulas can be evaluated and that can be written again. None of its binaries
 * is loaded. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/kernel/bundle/format.h"

enum {
    HEAD_BYTES = 12,
    CHECKSUM_BYTES = 16,
    EXTENT = 5,
    MOST_MUTATED_BYTES = 32 << 10
};

typedef struct {
    blob input;
    arena memory;
    bundle read;
} trial;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static ir_arguments stand_ins(arena *memory, const ir_func *fn)
{
    ir_bits *params = NEW_ARRAY(memory, ir_bits, fn->params.count);
    ir_array *roots = NEW_ARRAY(memory, ir_array, fn->roots.count);
    for (uint32_t i = 0; i < fn->params.count; i++)
        params[i] = EXTENT;
    for (uint32_t i = 0; i < fn->roots.count; i++)
        roots[i] = (ir_array){.shape = {EXTENT, EXTENT, EXTENT, EXTENT}};
    return (ir_arguments){{EXTENT, 1, 1, 1}, params, roots};
}

static void evaluate_step(arena *memory, const stored_step *step)
{
    simd_kernel kernel = step->binaries.items[0].cpu;
    if (!kernel.cost)
        return;
    ir_arguments arguments = stand_ins(memory, step->of.fn);
    arena brief = {0};
    kernel.fn = outline_expand(&brief, step->of.fn, &step->code);
    (void)simd_estimate(&kernel, &arguments, EXTENT);
    arena_free(&brief);
}

static void evaluate_function(arena *memory, const stored_function *code)
{
    ir_arguments arguments = stand_ins(memory, code->fn);
    (void)range_test_run(code->test, &arguments);
    for (uint32_t i = 0; i < code->variants.count; i++) {
        const stored_variant *held = &code->variants.items[i];
        for (uint32_t k = 0; k < held->steps.count; k++)
            evaluate_step(memory, &held->steps.items[k]);
    }
}

static void evaluate_prepared(arena *memory, const stored_prepared *held)
{
    ir_arguments arguments = stand_ins(memory, held->primal.fn);
    evaluate_function(memory, &held->primal);
    for (uint32_t i = 0; i < held->derivations.count; i++) {
        const stored_derivation *derived = &held->derivations.items[i];
        (void)codegen_log_rows(&(derivative){.log_size = derived->log_size}, &arguments);
        for (uint32_t stage = 0; stage < derived->stages.count; stage++)
            evaluate_function(memory, &derived->stages.items[stage]);
    }
}

static void try_input(void *context)
{
    trial *t = context;
    blob contents = t->input;
    if (format_is_bundle(contents) && contents.size >= HEAD_BYTES + CHECKSUM_BYTES)
        contents =
            (blob){(char *)contents.data + HEAD_BYTES, contents.size - HEAD_BYTES - CHECKSUM_BYTES};
    aj_status status =
        format_read("fuzz.ajb", format_seal(&t->memory, BUNDLE_FORMAT, contents), &t->read);
    if (status == AJ_ERR_SOURCE && *aj_last_error())
        return;
    if (status != AJ_OK)
        raise_status(status);

    for (uint32_t k = 0; k < t->read.kernels.count; k++) {
        const stored_kernel *kernel = &t->read.kernels.items[k];
        for (uint32_t i = 0; i < kernel->prepared_kernels.count; i++)
            evaluate_prepared(&t->memory, &kernel->prepared_kernels.items[i]);
    }
    (void)format_write(&t->memory, &t->read);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    trial t = {.input = {(void *)data, size}};
    if (attempt(try_input, &t) != AJ_OK) {
        (void)fprintf(stderr, "%s\n", aj_last_error());
        abort();
    }
    arena_free(&t.memory);
    arena_free(&t.read.memory);
    return 0;
}

static void drop_images(stored_function *code)
{
    for (uint32_t i = 0; i < code->variants.count; i++) {
        const stored_variant *held = &code->variants.items[i];
        for (uint32_t s = 0; s < held->steps.count; s++) {
            const stored_step *step = &held->steps.items[s];
            for (uint32_t k = 0; k < step->binaries.count; k++)
                step->binaries.items[k].image.size = 0;
        }
    }
}

/* Keeps one prepared kernel, without its machine code. */
static void slim_down(trial *t, unsigned choice)
{
    stored_kernel *kernel = t->read.kernels.items;
    if (!t->read.kernels.count || !kernel->prepared_kernels.count)
        return;
    t->read.kernels.count = 1;
    kernel->prepared_kernels.items += choice % kernel->prepared_kernels.count;
    kernel->prepared_kernels.count = 1;
    stored_prepared *held = kernel->prepared_kernels.items;
    drop_images(&held->primal);
    for (uint32_t i = 0; i < held->derivations.count; i++) {
        stored_derivation *derived = &held->derivations.items[i];
        drop_images(&derived->recording);
        for (uint32_t stage = 0; stage < derived->stages.count; stage++)
            drop_images(&derived->stages.items[stage]);
    }
}

static void write_again(void *context)
{
    trial *t = context;
    t->input = format_write(&t->memory, &t->read);
}

/* A real bundle is nearly all machine code, in which a change tries nothing of the reader. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    trial t = {.input = {data, size}};
    if (size > MOST_MUTATED_BYTES && format_read("seed.ajb", t.input, &t.read) == AJ_OK) {
        slim_down(&t, seed);
        if (attempt(write_again, &t) == AJ_OK && t.input.size <= size) {
            size = t.input.size;
            memcpy(data, t.input.data, size);
        }
    }
    arena_free(&t.memory);
    arena_free(&t.read.memory);
    most = most < MOST_MUTATED_BYTES ? most : MOST_MUTATED_BYTES;
    return LLVMFuzzerMutate(data, size < most ? size : most, most);
}
