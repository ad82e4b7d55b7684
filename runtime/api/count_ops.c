/* aj_count_ops(): runs a launch or its adjoint with counters, and sums them by line and op. */
#include <stdlib.h>
#include <string.h>

#include "runtime/instrument/subject.h"
#include "runtime/kernel/instrumented.h"
#include "runtime/op/elements.h"
#include "runtime/op/op.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"

typedef struct {
    observer observer; /* first, so that it is its tally */
    bool of_adjoint;
    arena memory;
    LIST(aj_op_count) rows;
} tally;

/* Operations that only move a float, or set its sign, are free. */
static uint64_t flops_of(const ir_inst *inst)
{
    ir_op which = ir_is_access(inst->op) ? ir_combiner_of(inst->op) : inst->op;
    bool is_free = which == IR_SELECT || which == IR_NEG || which == IR_ABS || which == IR_COPYSIGN;
    if (!ir_is_arithmetic(which) || !ir_is_float(inst->type) || is_free)
        return 0;
    if (which == IR_NORM)
        return 6; /* three products, two sums and a root */
    return which == IR_FMA ? 2 : 1;
}

static aj_op_count row_of(arena *memory, const ir_func *fn, ir_value v, uint64_t runs)
{
    const ir_inst *inst = ir_at(fn, v);
    unsigned usage = ir_usage_of(inst->op);
    uint64_t bytes = usage ? runs * ir_type_size(inst->type) : 0;
    return (aj_op_count){
        .size = sizeof(aj_op_count),
        .counted = inst->op != IR_NATIVE,
        .site = describe_site(memory, fn, v),
        .count = runs,
        .flops = runs * flops_of(inst),
        .bytes_read = usage == IR_STORES ? 0 : bytes,
        .bytes_written = usage == IR_READS ? 0 : bytes,
    };
}

typedef struct {
    tally *tally;
    const instrumented_function *made;
    const aj_array *counters;
} reading;

static void add_rows(void *context)
{
    const reading *read = context;
    const instrumented *result = &read->made->result;
    arena *memory = &read->tally->memory;
    uint64_t *runs = NEW_ARRAY(memory, uint64_t, (size_t)read->counters->layout.count);
    or_raise(elements_read(read->counters, runs));
    for (uint32_t i = 0; i < result->sites.count; i++) {
        op_site site = result->sites.items[i];
        if (!runs[site.counter])
            continue;
        aj_op_count row = row_of(memory, result->subject, site.value, runs[site.counter]);
        PUSH(memory, &read->tally->rows, row);
    }
}

static aj_status run_counting(observer *self, kernel_function *code, const launch_spec *spec,
                              const layout *const *roots)
{
    tally *counts = (tally *)self;
    if (counts->of_adjoint != function_is_adjoint(code)) {
        launch_spec unobserved = *spec;
        unobserved.observer = NULL;
        return function_run(code, &unobserved, roots);
    }

    instrumented_function *made = NULL;
    TRY(function_instrument(code, TOOL_COUNT, &made));
    const int64_t cells = made->result.counter_count ? made->result.counter_count : 1;
    aj_array *counters = NULL;
    TRY(array_of_scalars(spec->device, IR_I64, 1, &cells, true, &counters));
    aj_status status = instrumented_run(made, spec, roots, NULL, &counters);
    if (status == AJ_OK)
        status = attempt(add_rows, &(reading){counts, made, counters});
    aj_array_release(counters);
    return status;
}

static aj_status record_and_reverse(const call *launch)
{
    aj_tape *tape = NULL;
    TRY(aj_tape_create(&tape));
    op work = op_of_call(launch);
    aj_status status = tape_record(tape, &work);
    if (status == AJ_OK)
        status = aj_tape_backward(tape, NULL, 0);
    aj_tape_release(tape);
    return status;
}

/* An adjoint that cannot be launched alone needs what the forward launch overwrites or logs. That
 * launch then runs first, and is undone. Any other refusal comes again from the tape. */
static aj_status run_adjoint(call *launch)
{
    aj_status status = tape_launch_adjoint(launch);
    if (status != AJ_ERR_GRADIENT)
        return status;

    saved_arrays saved = {0};
    launch->flags = 0;
    status = saved_take(&saved, launch);
    if (status == AJ_OK) {
        status = record_and_reverse(launch);
        aj_status restored = saved_restore(&saved);
        status = status == AJ_OK ? restored : status;
    }
    saved_free(&saved);
    return status;
}

static int compare_rows(const void *first, const void *second)
{
    const aj_op_site *a = &((const aj_op_count *)first)->site;
    const aj_op_site *b = &((const aj_op_count *)second)->site;
    int order = strcmp(a->file, b->file);
    if (!order)
        order = (a->line > b->line) - (a->line < b->line);
    if (!order)
        order = strcmp(a->op, b->op);
    return order ? order : strcmp(a->type, b->type);
}

static void visit_sums(tally *counts, aj_op_count_visitor visit, void *context)
{
    aj_op_count *rows = counts->rows.items;
    uint32_t count = counts->rows.count;
    if (count)
        qsort(rows, count, sizeof *rows, compare_rows);
    for (uint32_t i = 0; i < count;) {
        aj_op_count sum = rows[i];
        for (i++; i < count && compare_rows(&sum, &rows[i]) == 0; i++) {
            sum.count += rows[i].count;
            sum.flops += rows[i].flops;
            sum.bytes_read += rows[i].bytes_read;
            sum.bytes_written += rows[i].bytes_written;
        }
        visit(&sum, context);
    }
}

aj_status aj_count_ops(aj_kernel *kernel, const aj_launch_config *config, const aj_arg *args,
                       size_t count, aj_op_count_visitor visit, void *context)
{
    REQUIRE(kernel);
    REQUIRE(config);
    REQUIRE(visit);
    tally counts = {.observer.run = run_counting};
    call launch;
    scratch room;
    aj_status status = subject_bind(&launch, &room, kernel, config, args, count, "count ops");
    if (status == AJ_OK && !call_is_empty(&launch)) {
        launch.spec.observer = &counts.observer;
        counts.of_adjoint = launch.flags & AJ_LAUNCH_ADJOINT;
        op work = op_of_call(&launch);
        status = counts.of_adjoint ? run_adjoint(&launch) : op_perform(&work);
    }
    if (status == AJ_OK)
        visit_sums(&counts, visit, context);
    arena_free(&counts.memory);
    call_unbind(&launch, &room);
    return status;
}
