#include "codegen/emit/cuda_ahead.h"

#include <inttypes.h>

#include "codegen/ir/calls.h"
#include "codegen/ir/linear.h"

enum {
    LARGE_LOCAL_BYTES = 1024, /* the first cache has about this much for each thread of a block */
    MOST_TRIPS = 8,           /* in a round */
    MOST_LOADS = 32,          /* likewise; each holds a register */
    MOST_WORK = 80            /* in a trip, which is compiled for each place in the round */
};

static const int64_t uneven = INT64_MAX;

/* What is known of a value in the loop. */
typedef struct {
    bool is_formula; /* it can be computed for any trip, before the earlier ones have run */
    bool is_steady;  /* it is the same on all trips */
    bool is_ahead;   /* a load that is made at the start of the round */
} trip_value;

typedef struct {
    cuda_emitter *e;
    const ir_func *fn;
    ir_value loop;
    ir_value end;
    trip_value *values;    /* by distance from the loop */
    ir_value_list loads;   /* those that are made ahead */
    ir_value_list stores;  /* to locals */
    uint32_t round_length; /* in trips */
} look_ahead;

static trip_value value_of(const look_ahead *a, ir_value v)
{
    if (v < a->loop || ir_is_constant(a->fn, v))
        return (trip_value){.is_formula = true, .is_steady = true};
    return a->values[v - a->loop];
}

static bool share_local(const look_ahead *a, ir_value store, ir_value load)
{
    return ir_at(a->fn, store)->arg[0] == ir_at(a->fn, load)->arg[0];
}

static ir_value index_of(const look_ahead *a, ir_value access)
{
    return ir_at(a->fn, access)->arg[1];
}

/* ----------------------------------------------------------------------------------- planning */

static bool is_short_and_plain(look_ahead *a)
{
    uint32_t work = 0;
    for (ir_value v = ir_loop_body(a->fn, a->loop); v < a->end; v++) {
        const ir_inst *inst = ir_at(a->fn, v);
        if (inst->op == IR_LOOP || inst->op == IR_LOCAL || inst->op == IR_ASSERT ||
            ir_is_call(inst))
            return false;
        if (inst->op == IR_LOCAL_STORE)
            PUSH(a->e->memory, &a->stores, v);
        work += cuda_work_of(inst);
    }
    return work <= MOST_WORK;
}

static trip_value analyse_pure(const look_ahead *a, const ir_inst *inst)
{
    trip_value made = {.is_formula = true, .is_steady = true};
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        made.is_formula &= value_of(a, inst->arg[i]).is_formula;
        made.is_steady &= value_of(a, inst->arg[i]).is_steady;
    }
    return made;
}

/* By how much the index of a local's access grows on each trip, modulo 2^32; or `uneven`. */
static int64_t step_of(const look_ahead *a, ir_value access)
{
    ir_linear_reading in_loop = {.fn = a->fn, .first = a->loop, .wraps = true};
    ir_linear form = ir_linear_of(&in_loop, index_of(a, access));
    int64_t step = 0;
    for (uint32_t i = 0; i < form.count; i++) {
        if (form.values[i] == a->loop)
            step = form.factors[i];
        else if (!value_of(a, form.values[i]).is_steady)
            return uneven;
    }
    return form.is_unknown ? uneven : step;
}

static bool is_overwritten(const look_ahead *a, ir_value load)
{
    const ir_inst *inst = ir_at(a->fn, load);
    if (inst->op == IR_LOAD)
        return !a->fn->roots.items[inst->root].constant;
    for (uint32_t i = 0; i < a->stores.count; i++) {
        if (share_local(a, a->stores.items[i], load))
            return true;
    }
    return false;
}

/* False if a load moves from trip to trip, and yet cannot be made ahead. */
static bool find_loads(look_ahead *a)
{
    a->values[0] = (trip_value){.is_formula = true};
    for (ir_value v = ir_loop_body(a->fn, a->loop); v < a->end; v++) {
        const ir_inst *inst = ir_at(a->fn, v);
        trip_value *value = &a->values[v - a->loop];
        if (ir_ops[inst->op].traits & IR_OP_PURE && !ir_can_fault(inst))
            *value = analyse_pure(a, inst);
        if (inst->op != IR_LOAD && inst->op != IR_LOCAL_LOAD)
            continue;

        ir_value place = inst->arg[inst->op == IR_LOCAL_LOAD];
        if (value_of(a, place).is_steady)
            continue;
        bool changes = is_overwritten(a, v);
        if (inst->region != a->loop || !value_of(a, place).is_formula ||
            (changes && inst->op == IR_LOAD))
            return false;
        *value = (trip_value){.is_formula = !changes, .is_ahead = true};
        PUSH(a->e->memory, &a->loads, v);
    }
    return true;
}

/* Whether the distance from each store to each load of its local is the same on all trips. */
static bool stores_keep_their_distance(const look_ahead *a)
{
    for (uint32_t s = 0; s < a->stores.count; s++) {
        int64_t step = step_of(a, a->stores.items[s]);
        for (uint32_t l = 0; l < a->loads.count; l++) {
            if (share_local(a, a->stores.items[s], a->loads.items[l]) &&
                (step == uneven || step != step_of(a, a->loads.items[l])))
                return false;
        }
    }
    return true;
}

/* NVRTC does as well by itself if it knows the trips, and no store is in the way. */
static bool gains(const look_ahead *a)
{
    bool has_known_trips = ir_is_constant(a->fn, ir_at(a->fn, a->loop)->arg[0]);
    for (uint32_t i = 0; i < a->loads.count; i++) {
        const ir_inst *load = ir_at(a->fn, a->loads.items[i]);
        if (load->op != IR_LOCAL_LOAD)
            continue;
        const ir_inst *local = ir_at(a->fn, load->arg[0]);
        if (local->bits * ir_type_size(local->type) >= LARGE_LOCAL_BYTES &&
            (!has_known_trips || is_overwritten(a, a->loads.items[i])))
            return true;
    }
    return false;
}

static bool plan(look_ahead *a)
{
    const cuda_plan *kernel = &a->e->plan;
    ir_value trips = ir_at(a->fn, a->loop)->arg[0];
    if (!trips || ir_type_of(a->fn, trips) != IR_I32 || ir_at(a->fn, a->end)->arg[0] ||
        kernel->keeps_order || kernel->batches[a->loop].trips || a->fn->team ||
        !is_short_and_plain(a))
        return false;

    a->values = NEW_ARRAY(a->e->memory, trip_value, a->end - a->loop);
    if (!find_loads(a) || !stores_keep_their_distance(a) || !gains(a))
        return false;
    uint32_t most = MOST_LOADS / a->loads.count;
    a->round_length = most < MOST_TRIPS ? most : MOST_TRIPS;
    return a->round_length > 1;
}

/* ------------------------------------------------------------------------------------ writing */

static void need(const look_ahead *a, bool *needed, ir_value v)
{
    if (v > a->loop)
        needed[v - a->loop] = true;
}

/* Writes the needed values and what they come from, for the trip that the counter names. */
static void write_formulas(const look_ahead *a, bool *needed)
{
    for (ir_value v = a->end - 1; v > a->loop; v--) {
        for (int i = 0; i < IR_MAX_OPERANDS && needed[v - a->loop]; i++)
            need(a, needed, ir_at(a->fn, v)->arg[i]);
    }
    for (ir_value v = a->loop + 1; v < a->end; v++) {
        if (needed[v - a->loop])
            cuda_emit_plain(a->e, v);
    }
}

static const char *gap_name(const look_ahead *a, ir_value store, ir_value load)
{
    return FORMAT(a->e, "gap%" PRIu32 "_%" PRIu32, store, load);
}

/* Defines how far each store lies past each load of its local, and the length of a round. */
static void write_gaps(const look_ahead *a)
{
    cuda_emitter *e = a->e;
    bool *needed = NEW_ARRAY(e->memory, bool, a->end - a->loop);
    source_writer gaps = {.body.memory = e->memory, .depth = e->out.depth};
    for (uint32_t s = 0; s < a->stores.count; s++) {
        for (uint32_t l = 0; l < a->loads.count; l++) {
            ir_value store = a->stores.items[s];
            ir_value load = a->loads.items[l];
            if (!share_local(a, store, load))
                continue;
            need(a, needed, index_of(a, store));
            need(a, needed, index_of(a, load));
            write_line(&gaps, "i32 %s = (u32)%s - %s;", gap_name(a, store, load),
                       cuda_value(e, index_of(a, store)), cuda_value(e, index_of(a, load)));
            write_line(&gaps, "if (aj_is_reached(%s, %" PRId64 ", round)) round = 1;",
                       gap_name(a, store, load), step_of(a, load));
        }
    }
    write_line(&e->out, "i32 round = %" PRIu32 ";", a->round_length);
    write_formulas(a, needed);
    text_puts(&e->out.body, text_string(&gaps.body));
}

static void open_round(const look_ahead *a)
{
    write_line(&a->e->out, "#pragma unroll");
    write_line(&a->e->out, "for (int slot = 0; slot < %" PRIu32 "; slot++) if (slot < trips) {",
               a->round_length);
    write_line(&a->e->out, "i32 %s = first + slot;", cuda_value(a->e, a->loop));
}

static void write_loads(const look_ahead *a)
{
    cuda_emitter *e = a->e;
    bool *needed = NEW_ARRAY(e->memory, bool, a->end - a->loop);
    for (uint32_t i = 0; i < a->loads.count; i++) {
        ir_value load = a->loads.items[i];
        need(a, needed, load);
        write_line(&e->out, "%s ahead%" PRIu32 "[%" PRIu32 "];",
                   ir_type_name(ir_type_of(a->fn, load)), load, a->round_length);
    }
    open_round(a);
    write_formulas(a, needed);
    for (uint32_t i = 0; i < a->loads.count; i++)
        write_line(&e->out, "ahead%" PRIu32 "[slot] = %s;", a->loads.items[i],
                   cuda_value(e, a->loads.items[i]));
    write_line(&e->out, "}");
}

/* A later load of the same trip must see what has just been stored. */
static void forward_store(const look_ahead *a, ir_value store)
{
    for (uint32_t i = 0; i < a->loads.count; i++) {
        ir_value load = a->loads.items[i];
        if (load > store && share_local(a, store, load))
            write_line(&a->e->out, "if (%s == 0) ahead%" PRIu32 "[slot] = %s;",
                       gap_name(a, store, load), load,
                       cuda_value(a->e, ir_at(a->fn, store)->arg[2]));
    }
}

static void write_trips(const look_ahead *a, const ir_value *body_and_end)
{
    open_round(a);
    for (uint32_t i = 0; i < a->end - a->loop; i++) {
        ir_value v = body_and_end[i];
        if (v != a->end && value_of(a, v).is_ahead)
            cuda_define(a->e, v, FORMAT(a->e, "ahead%" PRIu32 "[slot]", v));
        else
            cuda_emit_plain(a->e, v);
        if (ir_at(a->fn, v)->op == IR_LOCAL_STORE)
            forward_store(a, v);
    }
}

bool cuda_try_loading_ahead(cuda_emitter *e, const ir_value *order)
{
    look_ahead a = {.e = e, .fn = e->fn, .loop = order[0], .end = ir_at(e->fn, order[0])->link};
    if (!plan(&a))
        return false;

    const char *limit = cuda_value(e, ir_at(e->fn, a.loop)->arg[0]);
    write_line(&e->out, "{");
    write_gaps(&a);
    write_line(&e->out, "#pragma unroll 1");
    write_line(&e->out, "for (i32 first = 0, trips; first < %s; first += trips) {", limit);
    write_line(&e->out, "trips = min(%s - first, round);", limit);
    write_loads(&a);
    write_trips(&a, order + 1);
    write_line(&e->out, "}");
    write_line(&e->out, "}");
    return true;
}
