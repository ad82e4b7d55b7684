/* Hessian-vector products: the tangent of a gradient, from a tape inside forward mode. */
#include "runtime/op/elements.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"
#include "support/log.h"

typedef struct {
    aj_loss_callback function;
    void *context;
    aj_array *const *inputs;
    aj_array *const *vectors;
    size_t count;
    aj_array **results; /* the gradients, and then their tangents */
} product;

/* Arrays with gaps may interleave. */
static bool surely_overlap(const aj_array *a, const aj_array *b)
{
    const layout *first = &a->layout;
    const layout *second = &b->layout;
    return arrays_overlap(a, b) && ((first->dense && second->dense) ||
                                    layout_covers(first, second) || layout_covers(second, first));
}

static aj_status add_input(const product *task, aj_tape *tape, size_t index)
{
    aj_array *input = task->inputs[index];
    if (!input || !task->vectors[index])
        return fail(AJ_ERR_ARGUMENT, "aj_hessian_product: input or vector %zu is NULL", index);
    for (size_t earlier = 0; earlier < index && input->layout.count; earlier++) {
        if (surely_overlap(task->inputs[earlier], input))
            return fail(
                AJ_ERR_ARGUMENT,
                "inputs %zu and %zu are the same array, or share some elements; give it once",
                earlier, index);
    }
    TRY(aj_array_set_tangent(input, task->vectors[index]));
    TRY(array_like(input, input->device, true, &task->results[index]));
    return tape_add_source(tape, input, task->results[index]);
}

static aj_status record(const product *task, aj_tape *tape, aj_array **loss)
{
    TRY(aj_tape_force_backward(tape, true));
    TRY(aj_tape_begin(tape));
    aj_status status = task->function(task->context, loss);
    if (status != AJ_OK)
        return status; /* releasing the tape ends it */
    TRY(aj_tape_end(tape));
    if (!*loss)
        return fail(AJ_ERR_ARGUMENT, "aj_hessian_product: the function gave no loss");
    return AJ_OK;
}

static aj_status differentiate_twice(const product *task, aj_tape *tape)
{
    aj_array *loss = NULL;
    for (size_t i = 0; i < task->count; i++)
        TRY(add_input(task, tape, i));
    TRY(record(task, tape, &loss));

    bool is_scalar = loss->layout.count == 1 && loss->type->leaf_count == 1;
    if (is_scalar && type_has_floats(loss->type) && !tape_reaches(tape, loss))
        log_message(AJ_LOG_WARNING, "no launch or copy leads from the inputs to the function's "
                                    "result, so its Hessian is zero");
    else
        TRY(aj_tape_backward(tape, &(aj_seed){loss, NULL}, 1));

    for (size_t i = 0; i < task->count; i++) {
        aj_array *tangent = NULL;
        TRY(aj_array_get_tangent(task->results[i], &tangent));
        aj_array_release(task->results[i]);
        task->results[i] = tangent;
    }
    return AJ_OK;
}

aj_status aj_hessian_product(aj_loss_callback function, void *context, aj_array *const *inputs,
                             aj_array *const *vectors, size_t count, aj_array **out)
{
    REQUIRE(out);
    for (size_t i = 0; i < count; i++)
        out[i] = NULL;
    REQUIRE(function);
    REQUIRE(inputs);
    REQUIRE(vectors);
    if (!count)
        return fail(AJ_ERR_ARGUMENT, "a Hessian product needs at least one input");

    TRY(aj_forward_begin());
    aj_tape *tape = NULL;
    aj_status status = aj_tape_create(&tape);
    if (status == AJ_OK)
        status =
            differentiate_twice(&(product){function, context, inputs, vectors, count, out}, tape);
    aj_tape_release(tape);
    if (aj_is_forward())
        (void)aj_forward_end();
    for (size_t i = 0; i < count && status != AJ_OK; i++) {
        aj_array_release(out[i]);
        out[i] = NULL;
    }
    return status;
}
