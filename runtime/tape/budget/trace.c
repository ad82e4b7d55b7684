/* Tracing an entry: which values it takes, which its adjoint needs, and which it gives.
 *
 * A write may leave some of its bytes as they were. So it takes in every value that it touches, and
 * gives one value for them all. Where some of those bytes are in no value, the tape does not copy
 * them: the output then cannot be made again, which costs nothing until it is overwritten. */
#include "runtime/op/capture.h"
#include "runtime/op/op.h"
#include "runtime/tape/budget/budget.h"
#include "runtime/tape/budget/logs.h"

static const char captured[] =
    "a tape with a memory budget cannot record in a graph, which keeps all the memory that it "
    "uses; record it outside the capture, or without a budget";

static span span_of(const layout *where)
{
    return where->count ? (span){where->low, where->high} : (span){0, 0};
}

static span hull(span a, span b)
{
    if (span_is_empty(a) || span_is_empty(b))
        return span_is_empty(a) ? b : a;
    return (span){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

static bool spans_overlap(span a, span b)
{
    return a.low < b.high && b.low < a.high;
}

/* Rows that are most of an array count as all of it, so that its values stay in one piece. */
static layout touched_part(const layout *whole, row_span rows)
{
    layout part = layout_of_rows(whole, rows);
    return part.count > whole->count / 2 ? *whole : part;
}

static aj_status trace_new(history *past, entry *step, uint32_t need_count)
{
    trace *made = mem_alloc(sizeof *made + (step->op.count + (size_t)need_count) * sizeof(frame));
    if (!made)
        return AJ_ERR_MEMORY;
    made->next_made = past->made;
    past->made = step->trace = made;
    made->step = step;
    made->number = past->last ? past->last->number + 1 : 1;
    made->repeatable = true;
    made->frames = (frame *)(made + 1);
    made->needs = made->frames + step->op.count;
    made->need_count = need_count;
    past->clock++;
    store_note_peak(&past->values);
    return AJ_OK;
}

/* --------------------------------------------------------------------------------------- frames */

static aj_status frame_start(recording *work, frame *made, const use *seen, span read, span written)
{
    history *past = work->history;
    const aj_array *array = seen->array;
    if (!array->layout.count)
        return AJ_OK;
    *made = (frame){.origin = (uintptr_t)array->layout.view.data,
                    .leader = made,
                    .extent = span_of(&array->layout),
                    .alignment = array->type->align ? array->type->align : 1,
                    .read = read,
                    .written = written};
    TRY(region_get(work, seen->buffer, &made->region));
    TRY(region_check(&past->values, made->region, read, past->clock));
    return region_check(&past->values, made->region, written, past->clock);
}

static void widen_write(frame *of)
{
    span stored = of->written;
    for (value *each = region_first(of->region, stored); each; each = region_next(each, stored))
        of->written = hull(of->written, (span){each->range.low, each->range.high});
    of->extent = hull(of->extent, of->written);
}

static bool must_share(const frame *a, const frame *b)
{
    return a != b && frame_leads(a) && frame_leads(b) && a->region == b->region &&
           !span_is_empty(hull(a->written, b->written)) && spans_overlap(a->extent, b->extent);
}

static void merge(trace *of, frame *into, frame *from)
{
    into->extent = hull(into->extent, from->extent);
    into->read = hull(into->read, from->read);
    into->written = hull(into->written, from->written);
    if (from->alignment > into->alignment)
        into->alignment = from->alignment;
    for (uint32_t i = 0; i < of->step->op.count; i++) {
        if (of->frames[i].leader == from)
            of->frames[i].leader = into;
    }
}

static void merge_frames(trace *of)
{
    uint32_t count = of->step->op.count;
    for (bool merged = true; merged;) {
        merged = false;
        for (uint32_t pair = 0; pair < count * count; pair++) {
            frame *into = &of->frames[pair / count];
            frame *from = &of->frames[pair % count];
            if (must_share(into, from)) {
                merge(of, into, from);
                merged = true;
            }
        }
    }
}

static bool is_overwritten(const trace *of, const frame *leader)
{
    for (uint32_t i = 0; i < of->step->op.count; i++) {
        const frame *each = &of->frames[i];
        if (each->leader == leader && each->overwritten.low == leader->written.low &&
            each->overwritten.high == leader->written.high)
            return true;
    }
    return false;
}

/* Counts the values in either span, and lists them unless `list` is NULL. */
static uint32_t list_values(const region *in, span first, span second, value **list)
{
    uint32_t count = 0;
    for (value *each = region_first(in, first); each; each = region_next(each, first)) {
        if (list)
            list[count] = each;
        count++;
    }
    for (value *each = region_first(in, second); each; each = region_next(each, second)) {
        if (spans_overlap(first, (span){each->range.low, each->range.high}))
            continue;
        if (list)
            list[count] = each;
        count++;
    }
    return count;
}

static aj_status take_inputs(trace *of, frame *into, span kept)
{
    into->extent.low -= into->extent.low % into->alignment;
    uint32_t count = list_values(into->region, into->read, kept, NULL);
    if (!count)
        return AJ_OK;
    into->inputs = (value **)mem_alloc(count * sizeof *into->inputs);
    if (!into->inputs)
        return AJ_ERR_MEMORY;
    into->input_count = list_values(into->region, into->read, kept, into->inputs);
    for (uint32_t i = 0; i < count; i++) {
        into->inputs[i]->last_use = of->number;
        into->inexact |= into->inputs[i]->inexact;
    }
    of->inexact |= into->inexact;
    return AJ_OK;
}

static aj_status trace_frame(history *past, trace *of, frame *leader)
{
    region *in = leader->region;
    TRY(region_check(&past->values, in, hull(leader->read, leader->written), past->clock));
    if (!of->repeatable)
        return AJ_OK;
    span kept = is_overwritten(of, leader) ? (span){0, 0} : leader->written;
    if (in->gaps == GAPS_ZERO || in->gaps == GAPS_PATTERN)
        TRY(region_fill_gaps(&past->values, in, kept));
    leader->keeps_output = in->gaps == GAPS_UNKNOWN && region_has_gaps(in, kept);
    return take_inputs(of, leader, kept);
}

/* Arrays over foreign memory can meet without sharing a buffer, and then share no frame. */
static bool writes_through_alias(const entry *step)
{
    for (uint32_t pair = 0; pair < step->op.count * step->op.count; pair++) {
        const operand *a = &step->operands[pair / step->op.count];
        const use *b = step->operands[pair % step->op.count].use;
        if (a->written && b && a->use->buffer != b->buffer &&
            arrays_overlap(a->use->array, b->array))
            return true;
    }
    return false;
}

/* Once every frame has started, and the adjoint's needs are known. */
static aj_status trace_frames(history *past, trace *of)
{
    uint32_t count = of->step->op.count;
    for (uint32_t i = 0; i < count && of->repeatable; i++) {
        if (of->frames[i].region)
            TRY(region_fill_gaps(&past->values, of->frames[i].region, of->frames[i].read));
    }
    for (uint32_t i = 0; i < count; i++) {
        if (of->frames[i].region)
            widen_write(&of->frames[i]);
    }
    merge_frames(of);
    for (uint32_t i = 0; i < count; i++) {
        if (frame_leads(&of->frames[i]))
            TRY(trace_frame(past, of, &of->frames[i]));
    }
    for (uint32_t i = 0; i < count; i++) {
        frame *each = &of->frames[i];
        if (!frame_leads(each) || span_is_empty(each->written))
            continue;
        each->region->version = UINT64_MAX; /* should the work fail, its bytes are no gap */
        TRY(region_vacate(&past->values, each->region, each->written, false));
    }
    return AJ_OK;
}

/* ---------------------------------------------------------------------------- the adjoint's needs
 */

static bool has_role(const trace *of, uint32_t root, ir_root_role role)
{
    if (op_is_custom(&of->step->op))
        return of->step->op.as.custom->usage[root] &
               (role == IR_ROOT_AFTER ? USE_SAVED_AFTER : USE_SAVED_BEFORE);
    const derivation *derived = of->step->as.launch.derivation;
    return derived->signature->roots.items[root].role == role && derivation_usage(derived, root) &&
           use_of_need(of, root);
}

/* An adjoint that compares its inputs with the launch's results, or follows a log that cannot be
 * written again, needs the very bits that the launch read. */
static bool needs_exact_inputs(const trace *of)
{
    if (op_is_custom(&of->step->op))
        return false;
    bool exact = !of->repeatable && of->step->as.launch.derivation->result.recording;
    for (uint32_t i = 0; i < of->need_count; i++)
        exact |= has_role(of, i, IR_ROOT_AFTER);
    return exact;
}

static aj_status trace_need(recording *work, trace *of, uint32_t root, span read)
{
    store *values = &work->history->values;
    frame *need = &of->needs[root];
    TRY(frame_start(work, need, use_of_need(of, root), read, (span){0, 0}));
    if (!need->region)
        return AJ_OK;
    TRY(region_fill_gaps(values, need->region, read));
    TRY(take_inputs(of, need, (span){0, 0}));
    for (uint32_t i = 0; i < need->input_count; i++) {
        value *input = need->inputs[i];
        input->for_adjoint = true;
        if (input->inexact && input->producer && needs_exact_inputs(of))
            TRY(value_pin(values, input));
    }
    return AJ_OK;
}

/* Those that are read as the launch left them wait, with their spans, for budget_close(). */
static aj_status trace_needs(recording *work, trace *of, const row_span *needed)
{
    for (uint32_t i = 0; i < of->need_count; i++) {
        bool before = has_role(of, i, IR_ROOT_ARGUMENT);
        if (!before && !has_role(of, i, IR_ROOT_AFTER))
            continue;
        const layout *whole = &use_of_need(of, i)->array->layout;
        layout part = needed ? touched_part(whole, needed[i]) : *whole;
        of->needs[i].read = span_of(&part);
        if (before)
            TRY(trace_need(work, of, i, span_of(&part)));
    }
    return AJ_OK;
}

/* -------------------------------------------------------------------------------------- entries */

static aj_status trace_start(recording *work, entry *step, uint32_t need_count)
{
    TRY(budget_poll(work, false));
    TRY(trace_new(work->history, step, need_count));
    step->trace->repeatable = !writes_through_alias(step);
    return AJ_OK;
}

/* Nothing is traced in a graph, and backward then refuses. */
static aj_status refuse_capture(recording *work)
{
    set_error(NULL, "%s", captured);
    return keep_refusal(work);
}

static span gapless_span(const layout *where)
{
    bool gapless = !where->self_overlaps && layout_span(where) == layout_bytes(where);
    return gapless ? span_of(where) : (span){0, 0};
}

static aj_status trace_transfer(recording *work, entry *step)
{
    const span none = {0, 0};
    TRY(trace_start(work, step, 0));
    frame *frames = step->trace->frames;
    const use *target = step->operands[0].use;
    TRY(frame_start(work, &frames[0], target, none, span_of(&target->array->layout)));
    frames[0].overwritten = gapless_span(&target->array->layout);
    if (step->op.kind == OP_COPY) {
        const use *source = step->operands[1].use;
        TRY(frame_start(work, &frames[1], source, span_of(&source->array->layout), none));
    }
    TRY(trace_frames(work->history, step->trace));
    frames[0].leader->inexact = step->trace->inexact;
    return AJ_OK;
}

aj_status budget_before_transfer(recording *work, entry *step)
{
    return capture_current() ? refuse_capture(work) : trace_transfer(work, step);
}

/* The caller's code runs only once, so its outputs are kept for as long as they are needed. A solve
 * can run again, to within its tolerance. */
aj_status budget_before_custom(recording *work, entry *step)
{
    if (capture_current())
        return refuse_capture(work);
    TRY(trace_start(work, step, step->op.count));
    trace *of = step->trace;
    of->repeatable &= step->op.as.custom->is_solve;
    for (uint32_t i = 0; i < step->op.count; i++) {
        const operand *used = &step->operands[i];
        const layout *whole = &used->use->array->layout;
        span read = of->repeatable && op_reads(&step->op, i) ? span_of(whole) : (span){0, 0};
        span written = used->written ? span_of(whole) : (span){0, 0};
        if (used->written || of->repeatable)
            TRY(frame_start(work, &of->frames[i], used->use, read, written));
        if (used->written && of->repeatable)
            of->frames[i].overwritten = gapless_span(whole);
    }
    TRY(trace_needs(work, of, NULL));
    TRY(trace_frames(work->history, of));
    for (uint32_t i = 0; i < step->op.count; i++) {
        if (of->frames[i].leader && step->operands[i].written)
            of->frames[i].leader->inexact = true;
    }
    return AJ_OK;
}

/* `rows` has two spans per root: first those that are read, then those that are written. */
static aj_status start_launch_frames(recording *work, trace *of, const effects *does,
                                     const row_span *rows)
{
    const entry *step = of->step;
    const call *launch = step->as.launch.call;
    for (uint32_t i = 0; i < step->op.count; i++) {
        const use *seen = step->operands[i].use;
        if (!seen || !launch->prepared->primal.fn->roots.items[i].usage)
            continue;
        const layout *whole = &seen->array->layout;
        layout read = touched_part(whole, rows[i]);
        layout written = touched_part(whole, rows[step->op.count + i]);
        TRY(frame_start(work, &of->frames[i], seen, span_of(&read), span_of(&written)));
        if (effects_overwrite(does, launch, i))
            of->frames[i].overwritten = gapless_span(whole);
    }
    return AJ_OK;
}

/* Sums in no fixed order may round differently when they are made again, and so may all that
 * follows from them. For floats that is harmless. Integers that follow from them are kept instead,
 * or a sort's order might come from one making and its offsets from another. */
static void follow_rounding(trace *of, const effects *does)
{
    const entry *step = of->step;
    uint64_t inexact_roots = 0;
    for (uint32_t i = 0; i < step->op.count; i++) {
        if (of->frames[i].region && of->frames[i].leader->inexact)
            inexact_roots |= root_bit(i);
    }
    for (uint32_t i = 0; i < step->op.count; i++) {
        frame *leader = of->frames[i].leader;
        if (!leader || !step->operands[i].written)
            continue;
        bool follows = does->roots[i].sources & inexact_roots;
        leader->keeps_output |= follows && does->roots[i].writes_integers;
        leader->inexact |= follows || effects_share_sums(does, step->as.launch.call, i) ||
                           (leader != &of->frames[i] && does->roots[i].sums_own_floats);
    }
}

static aj_status trace_launch(recording *work, entry *step, const row_span *needed, row_span *rows,
                              write_mask **masks)
{
    history *past = work->history;
    const launch_entry *launch = &step->as.launch;
    const call *made = launch->call;
    const effects *does = NULL;
    TRY(effects_get(&past->effects, made->prepared, &does));
    for (uint32_t i = 0; i < 2 * step->op.count; i++)
        rows[i] = no_rows;
    row_span *written = rows + step->op.count;
    TRY(footprint_add(does->reads, &made->spec, made->layouts, rows));
    TRY(footprint_add(does->writes, &made->spec, made->layouts, written));

    TRY(trace_start(work, step, needed ? launch->derivation->signature->roots.count : 0));
    trace *of = step->trace;
    of->repeatable &= !does->unrepeatable;
    if (does->unrepeatable && !past->unrepeatable_why) {
        past->unrepeatable_kernel = launch->kernel->info->name;
        past->unrepeatable_why = does->unrepeatable;
    }
    TRY(start_launch_frames(work, of, does, rows));
    TRY(trace_needs(work, of, needed));
    TRY(trace_frames(past, of));
    follow_rounding(of, does);
    return announce_rows(made, written, masks);
}

aj_status budget_launch(recording *work, entry *step, const layout **roots, const row_span *needed)
{
    launch_entry *launch = &step->as.launch;
    const call *made = launch->call;
    if (capture_current()) {
        TRY(refuse_capture(work));
        return op_perform(&step->op);
    }
    scratch room;
    row_span *rows = scratch_get(&room, 2 * sizeof *rows * step->op.count);
    write_mask *masks = NULL;
    aj_status status = rows ? trace_launch(work, step, needed, rows, &masks) : AJ_ERR_MEMORY;
    scratch_free(&room);
    if (status == AJ_OK)
        status = roots && launch->derivation->result.recording
                     ? log_first_run(work, step->trace, roots)
                     : function_run(&made->prepared->primal, &made->spec, made->layouts);
    return masks_end(masks, status);
}

static aj_status give_output(store *values, trace *of, frame *leader)
{
    value *output = store_add_value(values, leader->region, leader->written, of->number);
    if (!output)
        return AJ_ERR_MEMORY;
    leader->region->version = leader->region->memory->version;
    if (of->repeatable && !leader->keeps_output) {
        output->producer = of;
        output->inexact = leader->inexact;
        leader->output = output;
    }
    return region_add(values, output);
}

static aj_status finish_trace(recording *work, trace *of)
{
    history *past = work->history;
    of->earlier = past->last;
    if (past->last)
        past->last->later = of;
    past->last = of;
    past->clock++;
    for (uint32_t i = 0; i < of->step->op.count; i++) {
        if (frame_leads(&of->frames[i]) && !span_is_empty(of->frames[i].written))
            TRY(give_output(&past->values, of, &of->frames[i]));
    }
    for (uint32_t i = 0; i < of->need_count; i++) {
        if (has_role(of, i, IR_ROOT_AFTER))
            TRY(trace_need(work, of, i, of->needs[i].read));
    }
    return AJ_OK;
}

aj_status budget_close(recording *work, entry *step)
{
    aj_status status = step->trace ? finish_trace(work, step->trace) : AJ_OK;
    if (status != AJ_OK)
        (void)keep_refusal(work); /* the entry stays, with half a trace */

    /* An array that the entry never touches can still become an orphan. */
    for (uint32_t i = 0; i < step->op.count && status == AJ_OK; i++) {
        const use *seen = step->operands[i].use;
        region *made = NULL;
        if (seen && !seen->buffer->region)
            status = region_get(work, seen->buffer, &made);
    }
    return status;
}
