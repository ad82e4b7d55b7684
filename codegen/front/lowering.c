#include "codegen/front/lowering.h"

#include "codegen/front/overflow.h"

enum {
    DEEPEST_RECURSION = 1024,
    MOST_STEPS = 1 << 23,
    MOST_BYTES = 768 << 20, /* short of an arena's own limit, whose error has no line */
    MOST_CALLERS_SHOWN = 6
};

typedef struct {
    lowering state;
    const char *name;
    void (*work)(lowering *l, void *context);
    void *context;
} lowering_job;

static void run_job(void *context)
{
    static const declaration top_level = {.name = ""};
    lowering_job *job = context;
    lowering *l = &job->state;
    l->fn = ir_new(l->memory, job->name);
    l->frame = frame_new(l, &top_level);
    job->work(l, job->context);
    hoist_apply(l, 0);
}

/* The location is already the user's call of a builtin, so only the outermost builtin is named. */
static void describe_callers(const frame *innermost)
{
    unsigned shown = 0;
    for (const frame *f = innermost; f->caller && shown < MOST_CALLERS_SHOWN; f = f->caller) {
        const declaration *function = f->function;
        if (function->kind == DECLARATION_CONST || function->kind == DECLARATION_KERNEL ||
            f->caller->function->in_library || !f->called_at)
            continue;
        if (function->in_library)
            set_error(NULL, "%s\n  in the builtin '%s'", aj_last_error(), function->name);
        else
            set_error(NULL, "%s\n  in '%s', called at %s:%u", aj_last_error(), function->name,
                      f->called_at->file, f->called_at->line);
        shown++;
    }
}

aj_status lowering_run(arena *memory, const declaration_index *declarations, const char *name,
                       void (*work)(lowering *l, void *context), void *context)
{
    lowering_job job = {{.memory = memory, .declarations = declarations}, name, work, context};
    aj_status status = attempt(run_job, &job);
    while (job.state.restarts) {
        job.state = (lowering){.memory = memory,
                               .declarations = declarations,
                               .work = job.state.work,
                               .ids_change = job.state.ids_change,
                               .root_sets = job.state.root_sets,
                               .tile_holdings = job.state.tile_holdings,
                               .outlives_trip = job.state.outlives_trip};
        status = attempt(run_job, &job);
    }
    if (status == AJ_OK)
        overflow_warn(&job.state);
    if (status == AJ_ERR_SOURCE && job.state.frame)
        describe_callers(job.state.frame);
    return status;
}

void lowering_restart(lowering *l)
{
    l->restarts = true;
    raise_status(AJ_ERR_INTERNAL);
}

void lowering_at(lowering *l, const source_loc *loc)
{
    if (lowering_in_library(l))
        return;
    if (!l->frame->call) {
        l->fn->loc = loc;
        return;
    }

    const source_loc *last = l->fn->loc;
    if (last->call == l->frame->call && last->file == loc->file && last->line == loc->line &&
        last->column == loc->column)
        return;
    source_loc *in_call = arena_copy(l->memory, loc, 1, sizeof *loc);
    in_call->call = l->frame->call;
    l->fn->loc = in_call;
}

void lowering_spend(lowering *l, uint64_t steps)
{
    l->work += steps;
    if (l->work > MOST_STEPS || l->memory->total > MOST_BYTES)
        lower_error(l, "this takes too many steps to compile once calls are inlined and static "
                       "loops unrolled; turn repeated code into a plain loop");
}

void lowering_descend(lowering *l)
{
    lowering_spend(l, 1);
    if (++l->depth > DEEPEST_RECURSION)
        lower_error(l,
                    "expressions, blocks and calls nest over %d deep here; move a part into a "
                    "variable",
                    DEEPEST_RECURSION);
}

void lowering_ascend(lowering *l)
{
    l->depth--;
}

frame *frame_new(lowering *l, const declaration *function)
{
    frame *made = NEW(l->memory, frame);
    made->function = function;
    return made;
}

void frame_enter(lowering *l, frame *callee)
{
    callee->caller = l->frame;
    callee->called_at = l->fn->loc;
    callee->entry = anchor_here(l);
    callee->returned.cleared = callee->entry;
    l->frame = callee;

    const declaration *function = callee->function;
    if (!l->fn->loc || (function->in_library && l->fn->loc->in_builtin))
        return;
    callee->call = l->fn->loc->call;
    if (function->kind == DECLARATION_FUNC || function->kind == DECLARATION_GRAD) {
        source_call made = {function->name, l->fn->loc, function->in_library};
        callee->call = arena_copy(l->memory, &made, 1, sizeof made);
    }
    if (function->in_library) {
        source_loc *inside = arena_copy(l->memory, l->fn->loc, 1, sizeof *inside);
        inside->in_builtin = true;
        inside->call = callee->call;
        l->fn->loc = inside;
    }
}

void frame_leave(lowering *l)
{
    l->fn->loc = l->frame->called_at;
    l->frame = l->frame->caller;
}

bool frame_is_active(const lowering *l, const declaration *function)
{
    const frame *f = l->frame;
    while (f && f->function != function)
        f = f->caller;
    return f != NULL;
}

anchor anchor_here(const lowering *l)
{
    return (anchor){l->fn->insts.count, l->fn->region};
}

bool region_is_open(const lowering *l, ir_value region)
{
    ir_value open = l->fn->region;
    while (open > region)
        open = ir_at(l->fn, open)->region;
    return open == region;
}

ir_value region_loop(const lowering *l, ir_value region)
{
    while (region && ir_at(l->fn, region)->op != IR_LOOP)
        region = ir_at(l->fn, region)->region;
    return region;
}

void hoist_local(lowering *l, ir_value local, anchor to)
{
    l->fn->insts.items[local].region = to.region;
    PUSH(l->memory, &l->hoisted, ((hoisted_local){local, to.position}));
}

/* Each instruction's position once the hoisted locals stand just before their anchors. */
static ir_value *final_positions(const lowering *l)
{
    uint32_t count = l->fn->insts.count;
    ir_value *destination = NEW_ARRAY(l->memory, ir_value, count);
    for (uint32_t i = 0; i < l->hoisted.count; i++)
        destination[l->hoisted.items[i].local] = l->hoisted.items[i].position;

    uint32_t *arrivals = NEW_ARRAY(l->memory, uint32_t, count);
    for (ir_value v = 1; v < count; v++)
        arrivals[destination[v]]++;

    ir_value *position = NEW_ARRAY(l->memory, ir_value, count);
    ir_value *next_arrival = NEW_ARRAY(l->memory, ir_value, count);
    ir_value next = 1;
    for (ir_value v = 1; v < count; v++) {
        next_arrival[v] = next;
        next += arrivals[v];
        position[v] = destination[v] ? next_arrival[destination[v]]++ : next++;
    }
    return position;
}

ir_value hoist_apply(lowering *l, ir_value tracked)
{
    if (!l->hoisted.count)
        return tracked;
    ir_func *fn = l->fn;
    const ir_value *position = final_positions(l);
    ir_inst *moved = NEW_ARRAY(l->memory, ir_inst, fn->insts.count);
    for (ir_value v = 0; v < fn->insts.count; v++) {
        ir_inst inst = *ir_at(fn, v);
        for (unsigned k = 0; k < IR_MAX_OPERANDS; k++)
            inst.arg[k] = position[inst.arg[k]];
        inst.region = position[inst.region];
        inst.link = position[inst.link];
        if (inst.op == IR_ELSE)
            inst.bits = position[inst.bits];
        moved[position[v]] = inst;
    }
    fn->insts.items = moved;
    fn->insts.capacity = fn->insts.count;
    fn->known = NULL;
    return position[tracked];
}
