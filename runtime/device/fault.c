/* The message for a failed check in a kernel. */
#include <inttypes.h>
#include <stdio.h>

#include "codegen/instrument/instrument.h"
#include "runtime/device/backend.h"
#include "support/shape_text.h"

enum {
    LONGEST_CAUSE = 1024
};

static void describe_index(char *out, size_t size, const ir_func *fn, const ir_fault *fault,
                           const int64_t *shape)
{
    const ir_inst *check = ir_at(fn, fault->site);
    if (check->root == IR_NO_ROOT) {
        (void)snprintf(out, size, "index %" PRId64 " is out of range for length %" PRId64,
                       fault->index, fault->extent);
        return;
    }

    const ir_root *root = &fn->roots.items[check->root];
    bool whole_axis = shape && check->bits < root->ndim && shape[check->bits] == fault->extent;
    if (whole_axis && root->ndim == 1)
        (void)snprintf(out, size, "index %" PRId64 " is out of range for '%s', of shape %s",
                       fault->index, root->name, spell_shape(shape, root->ndim).text);
    else if (whole_axis)
        (void)snprintf(
            out, size, "index %" PRId64 " is out of range for axis %u of '%s', of shape %s",
            fault->index, (unsigned)check->bits, root->name, spell_shape(shape, root->ndim).text);
    else
        (void)snprintf(out, size,
                       "index %" PRId64 " is out of range for length %" PRId64 " in '%s'%s%s",
                       fault->index, fault->extent, root->name, shape ? ", of shape " : "",
                       shape ? spell_shape(shape, root->ndim).text : "");
}

static void name_callers(const source_loc *loc)
{
    for (const source_call *call = loc ? loc->call : NULL; call; call = call->from->call) {
        if (!call->is_builtin)
            set_error(NULL, "%s\n  in '%s', called at %s:%u", aj_last_error(), call->function,
                      call->from->file, call->from->line);
    }
}

aj_status report_fault(const ir_func *fn, const ir_fault *fault, const int64_t *shape)
{
    if (fault->site >= fn->insts.count)
        return fail(AJ_ERR_FAULT, "kernel '%s' failed a check", fn->name);

    const ir_inst *check = ir_at(fn, fault->site);
    const source_loc *loc = check->loc;
    char cause[LONGEST_CAUSE];
    if (check->op == IR_INDEX)
        describe_index(cause, sizeof cause, fn, fault, shape);
    else if (check->op == IR_DIVISOR)
        (void)snprintf(cause, sizeof cause, "integer division by zero");
    else if (!describe_fp_fault(fn, fault, cause, sizeof cause, &loc))
        (void)snprintf(cause, sizeof cause, "%s", check->text ? check->text : "assertion failed");

    bool is_refusal = check->op == IR_ASSERT && check->bits == IR_REFUSAL;
    aj_status status = is_refusal ? AJ_ERR_GRADIENT : AJ_ERR_FAULT;
    int64_t thread[AJ_MAX_DIMS];
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        thread[axis] = fault->thread[axis];
    if (fn->block.form != IR_ONE_THREAD)
        return fail_at(status, loc, "%s (kernel '%s', block %s of %u threads)", cause, fn->name,
                       spell_shape(thread, fn->rank ? fn->rank : 1).text, fn->block.threads);
    uint32_t rank = fn->rank - (fn->team != 0);
    if (rank <= 1)
        set_error(loc, "%s (kernel '%s', thread %" PRId64 ")", cause, fn->name, thread[0]);
    else
        set_error(loc, "%s (kernel '%s', thread %s)", cause, fn->name,
                  spell_shape(thread, rank).text);
    name_callers(loc);
    return status;
}
