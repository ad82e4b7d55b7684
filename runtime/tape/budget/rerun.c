#include "runtime/tape/budget/rerun.h"

#include "runtime/op/adjoint.h"
#include "runtime/op/bytes.h"
#include "runtime/op/elements.h"
#include "runtime/tape/budget/logs.h"
#include "runtime/tape/pattern.h"
#include "runtime/tape/reverse.h"

bool value_is_at_hand(const value *of)
{
    return of->held || of->blank || value_is_resident(of);
}

bool fills_frame(const value *filling, const frame *of)
{
    return filling->range.low == of->extent.low && filling->range.high == of->extent.high;
}

static bool lies_in_buffer(const frame *of)
{
    bool resident = span_is_empty(of->written) && !of->region->emptied;
    for (uint32_t i = 0; resident && i < of->input_count; i++)
        resident = value_is_resident(of->inputs[i]);
    return resident;
}

static bool lies_in_input(const frame *of)
{
    if (!span_is_empty(of->written) || of->input_count != 1)
        return false;
    const value *input = of->inputs[0];
    return !input->blank && input->range.low <= of->extent.low &&
           input->range.high >= of->extent.high && input->range.low % of->alignment == 0;
}

size_t frame_cost(const frame *of)
{
    return !frame_leads(of) || lies_in_buffer(of) || lies_in_input(of) ? 0 : frame_bytes(of);
}

/* What to add to a recorded address, to reach the same byte in a block that starts at `low`. */
static uintptr_t shift_into(const aj_array *block, uintptr_t low)
{
    return (uintptr_t)block->layout.view.data - low;
}

static aj_status copy_in(const frame *into, const value *input)
{
    aj_device *device = into->block->device;
    uintptr_t low = input->range.low > into->extent.low ? input->range.low : into->extent.low;
    uintptr_t high = input->range.high < into->extent.high ? input->range.high : into->extent.high;
    void *to = (void *)(low + into->shift);
    if (input->is_pattern)
        return pattern_write(into->region->memory, low - into->region->start, to, high - low);
    if (input->blank)
        return bytes_zero(device, to, high - low);
    uintptr_t from = low + (input->block ? shift_into(input->block, input->range.low) : 0);
    return bytes_copy(device, to, device, (void *)from, high - low);
}

static bool is_spent_by(const value *input, const trace *user)
{
    return user && input->held == HOLD_WORKING && input->last_in_run == user->number;
}

/* `user` is the trace that is run again, or NULL for an adjoint. */
static aj_status bind(store *values, frame *each, const trace *user)
{
    each->shift = 0;
    if (!frame_leads(each))
        return AJ_OK;
    TRY(buffer_settle(each->region->memory));
    if (lies_in_buffer(each))
        return AJ_OK;
    value *first = each->input_count ? each->inputs[0] : NULL;
    if (first && lies_in_input(each)) {
        each->shift = shift_into(first->block, first->range.low);
        return AJ_OK;
    }
    bool takes_over = first && fills_frame(first, each) && is_spent_by(first, user);
    if (takes_over)
        each->block = value_take(values, first);
    else
        TRY(block_new(values, each->region->memory->device, frame_bytes(each), &each->block));
    each->shift = shift_into(each->block, each->extent.low);
    for (uint32_t i = 0; !takes_over && i < each->input_count; i++)
        TRY(copy_in(each, each->inputs[i]));
    return AJ_OK;
}

static void unbind(store *values, frame *frames, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        block_free(values, frames[i].block);
        frames[i].block = NULL;
    }
}

static layout bound_layout(const frame *of, const use *seen)
{
    if (!of->region)
        return *layout_of(seen ? seen->array : NULL);
    return layout_moved(&seen->array->layout, (void *)(of->origin + of->leader->shift));
}

/* ---------------------------------------------------------------------------------- the forward */

static void hold_output(history *past, value *output, aj_array *block, uint64_t run)
{
    output->made_at = ++past->clock;
    value_hold(&past->values, output, output->to_keep == run ? HOLD_SPARE : HOLD_WORKING, block);
}

static aj_status launch_with_log(history *past, trace *of, const layout *arguments, uint64_t run)
{
    const launch_entry *launch = &of->step->as.launch;
    expected_roots expected;
    TRY(expect_roots(&expected, launch->call, launch->derivation));
    for (uint32_t i = 0; i < of->step->op.count; i++)
        expected.roots[i] = &arguments[i];
    aj_array *block = NULL;
    aj_status status = log_run_again(past, of, expected.roots, &block);
    scratch_free(&expected.room);
    if (status == AJ_OK)
        hold_output(past, of->log, block, run);
    return status;
}

static aj_status launch_again(history *past, trace *of, uint64_t run)
{
    const entry *step = of->step;
    const call *launch = step->as.launch.call;
    scratch room;
    layout *layouts = scratch_get(&room, step->op.count * (sizeof *layouts + sizeof(layout *)));
    if (!layouts)
        return AJ_ERR_MEMORY;
    const layout **roots = (const layout **)(layouts + step->op.count);
    for (uint32_t i = 0; i < step->op.count; i++) {
        layouts[i] = bound_layout(&of->frames[i], step->operands[i].use);
        roots[i] = &layouts[i];
    }
    aj_status status = of->log && of->log->mark == run
                           ? launch_with_log(past, of, layouts, run)
                           : function_run(&launch->prepared->primal, &launch->spec, roots);
    scratch_free(&room);
    past->recomputed += status == AJ_OK;
    return status;
}

/* It lives on the stack, and so must not be retained. */
static aj_array bound_array(const trace *of, uint32_t index)
{
    const use *seen = of->step->operands[index].use;
    return (aj_array){.device = seen->array->device,
                      .type = seen->array->type,
                      .layout = bound_layout(&of->frames[index], seen)};
}

static aj_status transfer_again(const trace *of)
{
    aj_array target = bound_array(of, 0);
    if (of->step->op.kind == OP_FILL)
        return elements_fill(&target, of->step->op.as.element);
    aj_array source = bound_array(of, 1);
    return elements_copy(&target, &source);
}

static aj_status solve_again(history *past, const trace *of)
{
    const op *solve = &of->step->op;
    aj_array **arrays = (aj_array **)mem_alloc(solve->count * sizeof *arrays);
    aj_status status = arrays ? AJ_OK : AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < solve->count && status == AJ_OK; i++) {
        aj_array bound = bound_array(of, i);
        status = array_over(bound.device, bound.type, &bound.layout, &arrays[i]);
    }
    if (status == AJ_OK)
        status = op_submit_on(solve, arrays, op_run);
    for (uint32_t i = 0; arrays && i < solve->count; i++)
        aj_array_release(arrays[i]);
    mem_free((void *)arrays);
    past->recomputed += status == AJ_OK;
    return status;
}

static aj_status take_output(history *past, frame *from, uint64_t run)
{
    value *output = from->output;
    aj_array *block = from->block;
    if (fills_frame(output, from)) {
        from->block = NULL;
        hold_output(past, output, block, run);
        return AJ_OK;
    }
    aj_device *device = block->device;
    TRY(block_new(&past->values, device, value_bytes(output), &block));
    hold_output(past, output, block, run);
    return bytes_copy(device, block->layout.view.data, device,
                      (void *)(output->range.low + from->shift), value_bytes(output));
}

static aj_status run_in_frames(history *past, trace *of, uint64_t run)
{
    uint32_t count = of->step->op.count;
    for (uint32_t i = 0; i < count; i++)
        TRY(bind(&past->values, &of->frames[i], of));
    if (op_is_custom(&of->step->op))
        TRY(solve_again(past, of));
    else
        TRY(of->step->op.kind == OP_LAUNCH ? launch_again(past, of, run) : transfer_again(of));
    for (frame *each = of->frames; each < of->frames + count; each++) {
        if (each->output && each->output->mark == run)
            TRY(take_output(past, each, run));
        for (uint32_t i = 0; i < each->input_count; i++) {
            if (is_spent_by(each->inputs[i], of))
                value_drop(&past->values, each->inputs[i]);
        }
    }
    return AJ_OK;
}

aj_status rerun(history *past, trace *of, uint64_t run)
{
    aj_status status = run_in_frames(past, of, run);
    unbind(&past->values, of->frames, of->step->op.count);
    return status;
}

/* ---------------------------------------------------------------------------------- the adjoint */

static aj_status reverse_in_frames(history *past, trace *of, layout *layouts)
{
    kept_root *kept = of->step->kept;
    log_layouts room;
    for (uint32_t i = 0; i < of->need_count; i++) {
        frame *need = &of->needs[i];
        TRY(bind(&past->values, need, NULL));
        if (need->region) {
            layouts[i] = bound_layout(need, use_of_need(of, i));
            kept[i].restored = &layouts[i];
        } else if (of->log) {
            kept[i].restored = log_layout(of, of->log->block, i, &layouts[i], &room);
        }
    }
    return entry_reverse(of->step);
}

aj_status reverse_on_values(history *past, trace *of)
{
    const entry *step = of->step;
    expected_roots expected;
    if (op_is_custom(&step->op))
        expected.layouts = scratch_get(&expected.room, of->need_count * sizeof(layout));
    else
        TRY(expect_roots(&expected, step->as.launch.call, step->as.launch.derivation));
    aj_status status =
        expected.layouts ? reverse_in_frames(past, of, expected.layouts) : AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < of->need_count; i++)
        step->kept[i].restored = NULL;
    unbind(&past->values, of->needs, of->need_count);
    scratch_free(&expected.room);
    return status;
}
