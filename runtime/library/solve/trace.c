#include "runtime/library/solve/trace.h"

#include <string.h>

#include "runtime/api/graph.h"
#include "runtime/op/elements.h"
#include "runtime/tape/tape.h"

#define NONE UINT32_MAX

/* What depends on the vector lies in a block: a buffer that each call has anew. */
typedef struct traced_array {
    aj_device *device;
    const type *type;
    layout layout;
    bool is_constant;
    uint32_t operand; /* or NONE, for a temporary */
    uint32_t block;   /* the first array in it, or NONE */
    uintptr_t low;    /* of the block, in its first array */
    uintptr_t high;
} traced_array;

enum {
    INPUT,
    OUTPUT,
    VECTORS
};

aj_status operands_add(operand_list *list, aj_array *array)
{
    if (!(list->count & (list->count - 1))) { /* it is full at each power of two */
        aj_array **grown = (aj_array **)mem_alloc((2 * (size_t)list->count + 1) * sizeof *grown);
        if (!grown)
            return AJ_ERR_MEMORY;
        if (list->count)
            memcpy((void *)grown, (const void *)list->arrays, list->count * sizeof *grown);
        mem_free((void *)list->arrays);
        list->arrays = grown;
    }
    list->arrays[list->count++] = aj_array_retain(array);
    return AJ_OK;
}

void operands_free(operand_list *list)
{
    while (list->count)
        aj_array_release(list->arrays[--list->count]);
    mem_free((void *)list->arrays);
    list->arrays = NULL;
}

/* -------------------------------------------------------------------------------------- tracing */

typedef struct {
    aj_graph *captured;
    operand_list seen;    /* the vectors, and then the arrays of the ops that vary */
    operand_list varying; /* an array in each buffer that depends on the vector */
} tracer;

static uint32_t find_buffer(const operand_list *list, const aj_array *array)
{
    for (uint32_t i = 0; array && i < list->count; i++) {
        if (list->arrays[i]->buffer == array->buffer)
            return i;
    }
    return NONE;
}

static aj_status capture(tracer *self, aj_vector_callback function, void *context, char **untracked)
{
    self->captured = graph_new();
    if (!self->captured)
        return AJ_ERR_MEMORY;
    paused_modes *outer = thread_modes.behind_trace;
    paused_modes behind = {recorder_current(), tangent_current(), NULL};
    recorder *tape = recorder_pause();
    tangent_mode *tangents = tangent_pause();
    self->captured->parent = capture_pause();
    capture_resume(self->captured);
    thread_modes.behind_trace = outer ? outer : &behind;
    open_modes++;

    /* So that a look at the vector from the host fails. */
    aj_status status = capture_note_write(self->seen.arrays[INPUT]);
    if (status == AJ_OK)
        status = function(context, self->seen.arrays[INPUT], self->seen.arrays[OUTPUT]);

    open_modes--;
    thread_modes.behind_trace = outer;
    capture_resume(self->captured->parent);
    self->captured->parent = NULL;
    tangent_resume(tangents);
    recorder_resume(tape);
    *untracked = behind.untracked;
    if (status == AJ_OK && self->captured->has_derivatives)
        return fail(AJ_ERR_GRADIENT,
                    "the function of a solve runs a tape, an adjoint or forward mode, so it has no "
                    "derivative; use grad() or hessian() in a kernel, or solve inside root()");
    return status;
}

/* An op that overwrites what a varying op has used must stay in its place too. */
static bool varies(const tracer *self, const op *work)
{
    for (uint32_t i = 0; i < work->count; i++) {
        if (find_buffer(&self->varying, work->arrays[i]) != NONE ||
            (op_writes(work, i) && find_buffer(&self->seen, work->arrays[i]) != NONE))
            return true;
    }
    return false;
}

static aj_status note_varying(tracer *self, const op *work)
{
    for (uint32_t i = 0; i < work->count; i++) {
        aj_array *array = work->arrays[i];
        uint32_t known = 0;
        while (known < self->seen.count && self->seen.arrays[known] != array)
            known++;
        if (array && known == self->seen.count)
            TRY(operands_add(&self->seen, array));
        if (op_writes(work, i) && find_buffer(&self->varying, array) == INPUT)
            return fail(AJ_ERR_ARGUMENT, "the function of a solve writes the vector that it takes");
        if (op_writes(work, i) && find_buffer(&self->varying, array) == NONE)
            TRY(operands_add(&self->varying, array));
    }
    return AJ_OK;
}

static aj_status find_varying_buffers(tracer *self)
{
    for (uint32_t known = 0; known != self->varying.count;) {
        known = self->varying.count;
        while (self->seen.count > VECTORS)
            aj_array_release(self->seen.arrays[--self->seen.count]);
        for (const graph_op *listed = self->captured->first_op; listed; listed = listed->next)
            TRY(varies(self, &listed->work) ? note_varying(self, &listed->work) : AJ_OK);
    }
    return AJ_OK;
}

static bool touches_varying(const tracer *self, const op *work, bool only_reads)
{
    for (uint32_t i = 0; i < work->count; i++) {
        if ((!only_reads || op_reads(work, i)) &&
            find_buffer(&self->varying, work->arrays[i]) != NONE)
            return true;
    }
    return false;
}

/* A capture zeroes each new array again, which a tape would take for a write to its gradient. */
static bool is_needless(const tracer *self, const op *work)
{
    if (work->kind != OP_FILL || work->as.element || capture_current())
        return false;
    const buffer *memory = work->arrays[0]->buffer;
    for (const graph_link *link = self->captured->arrays.first; link; link = link->next) {
        const aj_array *gradient = ((const aj_array *)link->item)->grad;
        if (gradient && gradient->buffer == memory)
            return memory->born_zero && !memory->version;
    }
    return false;
}

/* The captured graph keeps the ops that do not vary. */
static void take_varying_ops(tracer *self, trace *made)
{
    graph_op **link = &self->captured->first_op;
    graph_op **end = &made->ops->first_op;
    while (*link) {
        graph_op *listed = *link;
        if (is_needless(self, &listed->work)) {
            *link = listed->next;
            mem_free(listed);
            continue;
        }
        if (!touches_varying(self, &listed->work, false)) {
            link = &listed->next;
            continue;
        }
        *link = listed->next;
        listed->next = NULL;
        *end = listed;
        end = &listed->next;
        if (listed->work.kind != OP_LAUNCH)
            continue;
        const call *launch = listed->work.as.launch;
        made->has_parameter |= launch->value_grads != NULL;
        made->is_cut |=
            touches_varying(self, &listed->work, true) &&
            (launch->spec.unrecorded || !launch->spec.settings.of[OPTION_ENABLE_BACKWARD]);
    }
}

/* Whether only the tracer and its graph have the buffer, which then has no values to start with. */
static bool is_temporary(const tracer *self, const buffer *memory)
{
    size_t arrays = 0;
    size_t references = 0;
    for (const graph_link *link = self->captured->arrays.first; link; link = link->next) {
        const aj_array *array = link->item;
        arrays += array->buffer == memory;
        references += array->buffer == memory ? array->references - 1 : 0;
    }
    for (uint32_t i = 0; i < self->seen.count; i++)
        references -= self->seen.arrays[i]->buffer == memory;
    for (uint32_t i = 0; i < self->varying.count; i++)
        references -= self->varying.arrays[i]->buffer == memory;
    return memory->references == arrays && !references && !memory->wrapped;
}

/* Tells the tape that those which the function made and wrote have nothing earlier to keep. */
static void note_births(const tracer *self)
{
    for (const graph_link *link = self->captured->writes.first; link; link = link->next) {
        buffer *memory = ((aj_array *)link->item)->buffer;
        if (is_temporary(self, memory))
            memory->born_in = recording_serial();
    }
}

static aj_status describe_arrays(const tracer *self, operand_list *operands, trace *made)
{
    made->array_count = self->seen.count;
    made->handles = (aj_array **)mem_alloc(made->array_count * sizeof *made->handles);
    made->arrays = mem_alloc(made->array_count * sizeof *made->arrays);
    if (!made->handles || !made->arrays)
        return AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < made->array_count; i++) {
        aj_array *array = made->handles[i] = self->seen.arrays[i];
        traced_array *kept = &made->arrays[i];
        *kept = (traced_array){array->device, array->type, array->layout,     array->is_constant,
                               NONE,          NONE,        array->layout.low, array->layout.high};
        if (find_buffer(&self->varying, array) != NONE) {
            kept->block = find_buffer(&self->seen, array);
            traced_array *first = &made->arrays[kept->block];
            first->low = kept->low < first->low ? kept->low : first->low;
            first->high = kept->high > first->high ? kept->high : first->high;
        }
        if (kept->block == NONE || (kept->block >= VECTORS && !is_temporary(self, array->buffer)))
            kept->operand = 0;
    }
    made->first_operand = operands->count;
    for (uint32_t i = 0; i < made->array_count; i++) {
        if (made->arrays[i].operand == NONE)
            continue;
        made->arrays[i].operand = operands->count;
        TRY(operands_add(operands, made->handles[i]));
    }
    made->operand_end = operands->count;
    return AJ_OK;
}

static aj_status make(tracer *self, aj_vector_callback function, void *context,
                      const aj_array *model, operand_list *operands, trace *made)
{
    for (int i = 0; i < VECTORS; i++) {
        aj_array *vector = NULL;
        TRY(array_like(model, model->device, false, &vector));
        aj_status status = operands_add(&self->seen, vector);
        aj_array_release(vector);
        TRY(status);
        TRY(operands_add(&self->varying, self->seen.arrays[i]));
    }
    TRY(capture(self, function, context, &made->untracked));
    TRY(find_varying_buffers(self));
    made->ops = graph_new();
    if (!made->ops)
        return AJ_ERR_MEMORY;
    take_varying_ops(self, made);
    note_births(self);
    TRY(describe_arrays(self, operands, made));
    return graph_submit(self->captured, NULL);
}

aj_status trace_make(aj_vector_callback function, void *context, const aj_array *model,
                     operand_list *operands, trace *out)
{
    tracer self = {0};
    aj_status status = make(&self, function, context, model, operands, out);
    aj_graph_release(self.captured);
    operands_free(&self.seen);
    operands_free(&self.varying);
    return status;
}

void trace_free(trace *made)
{
    aj_graph_release(made->ops);
    mem_free((void *)made->handles);
    mem_free(made->arrays);
    mem_free(made->untracked);
}

/* -------------------------------------------------------------------------------------- calling */

/* `blocks` has an entry for each array, which is set where a block starts. */
static aj_status make_stand_in(const bound_trace *bound, uint32_t index, aj_array **blocks,
                               aj_array **out)
{
    const traced_array *kept = &bound->function->arrays[index];
    if (kept->block == NONE) {
        *out = aj_array_retain(bound->operands[kept->operand]);
        return AJ_OK;
    }
    const traced_array *first = &bound->function->arrays[kept->block];
    uintptr_t low = first->low - (kept->block < VECTORS ? 0 : first->low % sizeof(max_align_t));
    if (!blocks[kept->block])
        TRY(array_of_scalars(kept->device, IR_U8, 1, &(int64_t){(int64_t)(first->high - low)},
                             false, &blocks[kept->block]));
    const aj_array *block = blocks[kept->block];
    layout where = layout_moved(&kept->layout, (char *)block->layout.view.data +
                                                   ((uintptr_t)kept->layout.view.data - low));
    TRY(array_in(block->buffer, kept->type, &where, out));
    (*out)->is_constant = kept->is_constant;
    bool has_values = kept->operand != NONE && !where.self_overlaps && !kept->is_constant;
    return has_values ? aj_array_copy(*out, bound->operands[kept->operand]) : AJ_OK;
}

aj_status trace_apply(void *context, aj_array *x, aj_array *y)
{
    const bound_trace *bound = context;
    uint32_t count = bound->function->array_count;
    aj_array **stand_ins = (aj_array **)mem_alloc(2 * (size_t)count * sizeof *stand_ins);
    if (!stand_ins)
        return AJ_ERR_MEMORY;
    aj_array **blocks = stand_ins + count;
    blocks[INPUT] = aj_array_retain(x);
    blocks[OUTPUT] = aj_array_retain(y);
    aj_status status = AJ_OK;
    for (uint32_t i = 0; i < count && status == AJ_OK; i++)
        status = make_stand_in(bound, i, blocks, &stand_ins[i]);
    if (status == AJ_OK)
        status = graph_submit(bound->function->ops,
                              &(array_map){bound->function->handles, stand_ins, .count = count});
    for (uint32_t i = 0; i < 2 * count; i++)
        aj_array_release(stand_ins[i]);
    mem_free((void *)stand_ins);
    return status;
}

/* ------------------------------------------------------------------------------------ Jacobians */

static aj_status push_forward(job *work, jacobian *of, aj_array *x, aj_array *y)
{
    aj_array *point = NULL;
    aj_array *value = NULL;
    aj_array *tangent = NULL;
    TRY(job_copy(work, of->point, &point));
    TRY(job_array(work, y->type, 1, &y->layout.count, true, &value));
    TRY(aj_array_set_tangent(point, x));
    TRY(trace_apply(&of->call, point, value));
    TRY(tangent_current()->claim(value, 0, &tangent));
    tangent_mode *scope = tangent_pause();
    aj_status status = aj_array_copy(y, tangent);
    tangent_resume(scope);
    aj_array_release(tangent);
    return status;
}

aj_status jacobian_apply(void *context, aj_array *x, aj_array *y)
{
    job work = {.device = x->device};
    TRY(aj_forward_begin());
    aj_status status = push_forward(&work, context, x, y);
    (void)aj_forward_end();
    return job_finish(&work, status);
}

aj_status jacobian_record(job *work, jacobian *of, aj_array *const *gradients)
{
    const trace *function = of->call.function;
    const aj_array *point = of->point;
    aj_array *value = NULL;
    TRY(job_array(work, point->type, 1, &point->layout.count, true, &value));
    TRY(job_array(work, point->type, 1, &point->layout.count, true, &of->seed));
    TRY(job_array(work, point->type, 1, &point->layout.count, true, &of->pulled));
    TRY(tape_create_by_hand(&of->tape));
    TRY(tape_add_source(of->tape, of->point, of->pulled));
    TRY(tape_add_source(of->tape, value, of->seed));
    for (uint32_t i = function->first_operand; gradients && i < function->operand_end; i++) {
        if (gradients[i] && of->call.operands[i]->layout.count)
            TRY(tape_add_source(of->tape, of->call.operands[i], gradients[i]));
    }
    TRY(aj_tape_begin(of->tape));
    aj_status status = trace_apply(&of->call, of->point, value);
    aj_status ended = aj_tape_end(of->tape);
    return status == AJ_OK ? ended : status;
}

aj_status jacobian_apply_transposed(void *context, aj_array *x, aj_array *y)
{
    const jacobian *of = context;
    TRY(aj_array_copy(of->seed, x));
    TRY(aj_array_fill(of->pulled, NULL, 0));
    TRY(aj_tape_backward(of->tape, NULL, 0));
    return aj_array_copy(y, of->pulled);
}
