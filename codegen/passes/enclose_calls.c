/* Making calls (codegen/ir/calls.h) of the code that lowering inlined, where that is large and
 * repeats. The locations of instructions tell which call each came from.
 * pass_split() makes calls of long branches and loops, whatever they came from.
 * Needs:     FMAs that are formed already.
 * Invariant: every result keeps its bits, and effects their order.
 * Leaves:    indices and addresses visible to the code after a call, by computing them again. */
#include "codegen/ir/calls.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    /* In instructions. Below these, a call costs more at run time than it saves in compiling. */
    SMALLEST_CALLEE = 48,
    LEAST_SAVED = 1000,
    DEEPEST_INDEX = 6
};

typedef struct {
    const char *name;
    uint32_t largest; /* of its stretches */
    double copies;    /* how many of them the emitted code would have */
    bool is_decided;
    bool is_called;
} callee;

/* Statements of one block, side by side, that came from one call. */
typedef struct stretch {
    ir_value first;
    ir_value last;
    uint32_t size;
    callee *function;
    struct stretch *outer;
    struct stretch *inner; /* the next that starts at the same place */
} stretch;

typedef struct {
    rewriter r;
    arena *memory;
    LIST(callee *) functions;
    LIST(stretch *) stretches;
    stretch **starting; /* at each position: the outermost */
    ir_value *last_use;
} encloser;

/* ------------------------------------------------------------------------- finding the calls */

/* The call, made directly in `caller`, that an instruction is part of; or NULL. */
static const source_call *call_in(const ir_inst *inst, const source_call *caller)
{
    const source_call *call = inst->loc ? inst->loc->call : NULL;
    while (call && call->from->call != caller)
        call = call->from->call;
    return call;
}

static callee *function_named(encloser *e, const char *name)
{
    for (uint32_t i = 0; i < e->functions.count; i++) {
        if (e->functions.items[i]->name == name)
            return e->functions.items[i];
    }
    callee *added = NEW(e->memory, callee);
    added->name = name;
    PUSH(e->memory, &e->functions, added);
    return added;
}

static stretch *add_stretch(encloser *e, stretch found, const source_call *call)
{
    stretch *added = arena_copy(e->memory, &found, 1, sizeof found);
    added->function = function_named(e, call->function);
    if (added->size > added->function->largest)
        added->function->largest = added->size;
    PUSH(e->memory, &e->stretches, added);

    stretch **link = &e->starting[found.first];
    while (*link)
        link = &(*link)->inner;
    return *link = added;
}

static void find_stretches(encloser *e, ir_value first, ir_value last, const source_call *caller,
                           stretch *outer)
{
    const ir_func *fn = e->r.from;
    for (ir_value v = first; v < last;) {
        const ir_inst *inst = ir_at(fn, v);
        const source_call *call = call_in(inst, caller);
        if (!call) {
            if (inst->op == IR_IF || inst->op == IR_LOOP) {
                ir_value start = inst->op == IR_LOOP ? ir_loop_body(fn, v) : v + 1;
                find_stretches(e, start, inst->link, caller, outer);
            }
            if (inst->op == IR_IF)
                find_stretches(e, inst->link + 1, ir_end_of(fn, v), caller, outer);
            v = ir_next(fn, v);
            continue;
        }

        stretch found = {.first = v, .outer = outer};
        for (; v < last; v = ir_next(fn, v)) {
            const ir_inst *next = ir_at(fn, v);
            if (next->op != IR_CONSTANT && next->op != IR_LOCAL && call_in(next, caller) != call)
                break;
        }
        found.last = v;
        found.size = v - found.first;
        if (found.size >= SMALLEST_CALLEE)
            find_stretches(e, found.first, v, call, add_stretch(e, found, call));
    }
}

static callee *largest_undecided(const encloser *e)
{
    callee *found = NULL;
    for (uint32_t i = 0; i < e->functions.count; i++) {
        callee *each = e->functions.items[i];
        if (!each->is_decided && (!found || each->largest > found->largest))
            found = each;
    }
    return found;
}

/* Outer functions come first, as the calls in one that is shared are emitted only once. */
static bool choose_callees(encloser *e)
{
    bool any = false;
    for (callee *next = largest_undecided(e); next; next = largest_undecided(e)) {
        double total = 0;
        for (uint32_t i = 0; i < e->stretches.count; i++) {
            const stretch *each = e->stretches.items[i];
            if (each->function != next)
                continue;
            double share = 1;
            for (const stretch *outer = each->outer; outer; outer = outer->outer)
                share /= outer->function->is_called ? outer->function->copies : 1;
            next->copies += share;
            total += share * each->size;
        }
        next->is_decided = true;
        next->is_called = total - next->largest >= LEAST_SAVED;
        any |= next->is_called;
    }
    return any;
}

/* ------------------------------------------------------------------------------ making calls */

static bool is_index_arithmetic(const ir_func *fn, const stretch *s, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(fn, v);
    if (v < s->first)
        return true;
    if (!(ir_ops[inst->op].traits & IR_OP_PURE) || depth > DEEPEST_INDEX)
        return false;
    if (!inst->arg[0])
        return true;

    bool is_index = !ir_is_float(inst->type) && !ir_is_float(ir_type_of(fn, inst->arg[0]));
    for (int i = 0; is_index && i < IR_MAX_OPERANDS; i++)
        is_index = is_index_arithmetic(fn, s, inst->arg[i], depth + 1);
    return is_index;
}

typedef enum {
    STAYS_INSIDE,
    IS_RESULT,
    IS_COMPUTED_AGAIN
} way_out;

static way_out *find_ways_out(const encloser *e, const stretch *s)
{
    const ir_func *fn = e->r.from;
    way_out *ways = NEW_ARRAY(e->memory, way_out, s->last - s->first);
    for (ir_value v = s->last; v-- > s->first;) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_LOCAL || (e->last_use[v] < s->last && !ways[v - s->first]))
            continue;
        bool is_address = inst->op == IR_ELEMENT || inst->op == IR_POINTER;
        bool repeats = is_address || is_index_arithmetic(fn, s, v, 0);
        ways[v - s->first] = repeats ? IS_COMPUTED_AGAIN : IS_RESULT;
        for (int i = 0; repeats && i < IR_MAX_OPERANDS; i++) {
            if (inst->arg[i] >= s->first)
                ways[inst->arg[i] - s->first] = IS_RESULT;
        }
    }
    return ways;
}

static void copy_range(encloser *e, ir_value first, ir_value last, const stretch *from_here);

static void enclose(encloser *e, const stretch *s)
{
    const ir_func *from = e->r.from;
    ir_func *fn = e->r.to;
    const way_out *ways = find_ways_out(e, s);
    for (ir_value v = s->first; v < s->last; v++) {
        const ir_inst *inst = ir_at(from, v);
        if (inst->op == IR_LOCAL && e->last_use[v] >= s->last && !e->r.map[v])
            rewrite_copy(&e->r, v);
        else if (ways[v - s->first] == IS_RESULT)
            ir_constant(fn, inst->type, 0);
    }

    ir_inst call = {.op = IR_IF, .flags = IR_CALL, .arg = {ir_int(fn, IR_BOOL, true)}};
    call.text = s->function->name;
    call.loc = ir_at(from, s->first)->loc;
    ir_emit(fn, call);
    copy_range(e, s->first, s->last, s->inner);
    ir_end(fn);

    for (ir_value v = s->first; v < s->last; v++) {
        const ir_inst *inst = ir_at(from, v);
        if (ways[v - s->first] != IS_RESULT)
            continue;
        ir_inst result = {.op = IR_PHI, .type = inst->type, .text = inst->text, .loc = inst->loc};
        result.arg[0] = e->r.map[v];
        result.arg[1] = ir_constant(fn, inst->type, 0);
        e->r.map[v] = ir_emit(fn, result);
    }
    fn->flags = IR_REMOVABLE;
    for (ir_value v = s->first; v < s->last; v++) {
        if (ways[v - s->first] == IS_COMPUTED_AGAIN)
            rewrite_copy(&e->r, v);
    }
    fn->flags = 0;
}

/* `from_here` is the outermost stretch at `first` that is still to be entered. */
static void copy_range(encloser *e, ir_value first, ir_value last, const stretch *from_here)
{
    for (ir_value v = first; v < last;) {
        const stretch *s = v == first ? from_here : e->starting[v];
        while (s && !s->function->is_called)
            s = s->inner;
        if (s)
            enclose(e, s);
        else if (ir_at(e->r.from, v)->op != IR_LOCAL || !e->r.map[v])
            rewrite_copy(&e->r, v);
        v = s ? s->last : v + 1;
    }
}

static ir_func *enclose_all(encloser *e)
{
    const ir_func *fn = e->r.from;
    e->last_use = NEW_ARRAY(e->memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            /* A carry takes its next value where its loop ends. */
            ir_value use = inst->op == IR_CARRY && i ? ir_at(fn, inst->region)->link : v;
            if (use > e->last_use[inst->arg[i]])
                e->last_use[inst->arg[i]] = use;
        }
    }
    copy_range(e, 1, fn->insts.count, e->starting[1]);
    return e->r.to;
}

static bool can_have_calls(const ir_func *fn)
{
    return !fn->keeps_branches && !fn->team && fn->block.form == IR_ONE_THREAD;
}

ir_func *pass_enclose_calls(arena *memory, const ir_func *fn)
{
    if (fn->insts.count < LEAST_SAVED || !can_have_calls(fn))
        return ir_clone(memory, fn);

    encloser e = {.r = rewrite_begin(memory, fn), .memory = memory};
    e.starting = NEW_ARRAY(memory, stretch *, fn->insts.count);
    find_stretches(&e, 1, fn->insts.count, NULL, NULL);
    return choose_callees(&e) ? enclose_all(&e) : ir_clone(memory, fn);
}

ir_value_list find_repeated_calls(arena *memory, const ir_func *fn)
{
    ir_value_list starts = {0};
    if (fn->insts.count < LEAST_SAVED || !can_have_calls(fn))
        return starts;

    encloser e = {.r.from = fn, .memory = memory};
    e.starting = NEW_ARRAY(memory, stretch *, fn->insts.count);
    find_stretches(&e, 1, fn->insts.count, NULL, NULL);
    choose_callees(&e);
    const callee *largest = NULL;
    for (uint32_t i = 0; i < e.functions.count; i++) {
        const callee *each = e.functions.items[i];
        if (each->is_called && (!largest || each->largest > largest->largest))
            largest = each;
    }
    for (uint32_t i = 0; i < e.stretches.count; i++) {
        if (e.stretches.items[i]->function == largest)
            PUSH(memory, &starts, e.stretches.items[i]->first);
    }
    return starts;
}

/* ------------------------------------------------------------------ splitting a long function */

/* Gives how many of the instructions stay outside calls. */
static uint32_t find_parts(encloser *e, callee *part, ir_value first, ir_value last)
{
    const ir_func *fn = e->r.from;
    uint32_t left = 0;
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!ir_opens_region(inst->op)) {
            left += inst->op != IR_CONSTANT;
            continue;
        }

        stretch found = {.first = v, .last = ir_next(fn, v), .function = part};
        found.size = find_parts(e, part, v + 1, found.last);
        if (found.size >= IR_SHORTEST_PART && !ir_is_call(inst))
            e->starting[v] = arena_copy(e->memory, &found, 1, sizeof found);
        else if (!ir_is_call(inst))
            left += found.size;
        v = found.last - 1;
    }
    return left;
}

ir_func *pass_split(arena *memory, const ir_func *fn)
{
    if (!can_have_calls(fn))
        return ir_clone(memory, fn);

    encloser e = {.r = rewrite_begin(memory, fn), .memory = memory};
    e.starting = NEW_ARRAY(memory, stretch *, fn->insts.count);
    callee part = {.name = "part", .is_called = true};
    find_parts(&e, &part, 1, fn->insts.count);
    return enclose_all(&e);
}
