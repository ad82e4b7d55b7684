/* The code that writes and reads logs. Both sides walk the frames by the same steps. */
#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/log_plan.h"
#include "codegen/ir/rewrite.h"

enum {
    WORD_BITS = 32
};

typedef struct {
    rewriter r;
    const log_plan *plan;
    bool writing;
    ir_value thread;    /* in row-major order */
    ir_value cursor;    /* a variable: where the next frame starts */
    ir_value chunk_end; /* a variable; 0 before the first chunk */
    ir_value *frame;    /* each loop, and 0: where its current frame starts */
} logger;

static ir_value offset_by(ir_func *fn, ir_value position, int64_t words)
{
    return ir_binary(fn, IR_ADD, position, ir_int(fn, IR_I64, words));
}

static ir_value log_cell(logger *log, ir_value row)
{
    const ir_value indices[] = {row, log->thread};
    return ir_element(log->r.to, find_root(log->r.to, IR_ROOT_LOG, IR_NO_ROOT), indices, 0);
}

/* Once the pool is spent, every word lands on its last one; the tape sees that and refuses. */
static ir_value pool_cell(ir_func *fn, ir_value position)
{
    int32_t pool = find_root(fn, IR_ROOT_POOL, IR_NO_ROOT);
    ir_value index = ir_binary(fn, IR_MIN, position, offset_by(fn, ir_shape(fn, pool, 0), -1));
    return ir_element(fn, pool, &index, 0);
}

/* Writes `word` and returns it, or reads the one that was written. */
static ir_value transfer(logger *log, ir_value cell, ir_value word)
{
    if (!log->writing)
        return ir_load(log->r.to, IR_U32, cell, 0);
    ir_write(log->r.to, IR_STORE, cell, 0, word);
    return word;
}

static ir_value claim_chunk(logger *log)
{
    ir_func *fn = log->r.to;
    ir_value zero = ir_int(fn, IR_I64, 0);
    ir_value used = ir_element(fn, find_root(fn, IR_ROOT_POOL_USED, IR_NO_ROOT), &zero, 0);
    ir_value words = ir_int(fn, IR_I64, log->plan->chunk_words);
    return ir_cast(fn, IR_U32, ir_write(fn, IR_ATOMIC_ADD, used, 0, words));
}

/* The word after a chunk's last frame links to the next chunk. */
static void move_to_next_chunk(logger *log)
{
    ir_func *fn = log->r.to;
    ir_value start = log->writing ? claim_chunk(log) : 0;
    ir_value link = ir_local(fn, IR_U32, 1);
    ir_if(fn, ir_binary(fn, IR_EQ, ir_get(fn, log->chunk_end), ir_int(fn, IR_I64, 0)));
    ir_set(fn, link, transfer(log, log_cell(log, ir_int(fn, IR_I64, log->plan->link_word)), start));
    ir_else(fn);
    ir_set(fn, link, transfer(log, pool_cell(fn, ir_get(fn, log->cursor)), start));
    ir_end(fn);

    ir_value position = ir_cast(fn, IR_I64, ir_get(fn, link));
    ir_set(fn, log->cursor, position);
    ir_set(fn, log->chunk_end, offset_by(fn, position, log->plan->chunk_words));
}

static void start_frame(logger *log, ir_value loop)
{
    ir_func *fn = log->r.to;
    uint32_t words = log->plan->frame_words[loop];
    if (log->plan->chunk_words) {
        ir_value frame_end = offset_by(fn, ir_get(fn, log->cursor), words);
        ir_if(fn, ir_binary(fn, IR_LE, ir_get(fn, log->chunk_end), frame_end));
        move_to_next_chunk(log);
        ir_end(fn);
    }
    log->frame[loop] = ir_get(fn, log->cursor);
    ir_set(fn, log->cursor, offset_by(fn, log->frame[loop], words));
}

static ir_value cell_for(logger *log, ir_value v, uint32_t word)
{
    ir_value loop = log->plan->frame_of[v];
    ir_value position = offset_by(log->r.to, log->frame[loop], log->plan->word[v] + word);
    return loop && log->plan->chunk_words ? pool_cell(log->r.to, position)
                                          : log_cell(log, position);
}

static void write_value(logger *log, ir_value v)
{
    ir_func *fn = log->r.to;
    const ir_inst *inst = ir_at(log->r.from, v);
    ir_type type = inst->type;
    ir_value bits = log->r.map[inst->op == IR_STORE ? inst->arg[1] : v];
    if (ir_is_float(type))
        bits = ir_bitcast(fn, ir_unsigned_like(type), bits);

    transfer(log, cell_for(log, v, 0), ir_cast(fn, IR_U32, bits));
    if (log_words(type) == 2) {
        ir_value high = ir_binary(fn, IR_SHR, bits, ir_int(fn, ir_type_of(fn, bits), WORD_BITS));
        transfer(log, cell_for(log, v, 1), ir_cast(fn, IR_U32, high));
    }
}

static ir_value read_value(logger *log, ir_value v)
{
    ir_func *fn = log->r.to;
    ir_type type = ir_type_of(log->r.from, v);
    ir_value bits = transfer(log, cell_for(log, v, 0), 0);
    if (log_words(type) == 2) {
        ir_value high = ir_cast(fn, IR_U64, transfer(log, cell_for(log, v, 1), 0));
        high = ir_binary(fn, IR_SHL, high, ir_int(fn, IR_U64, WORD_BITS));
        bits = ir_binary(fn, IR_OR, high, ir_cast(fn, IR_U64, bits));
    }
    if (!ir_is_float(type))
        return ir_cast(fn, type, bits);
    return ir_bitcast(fn, type, ir_cast(fn, ir_unsigned_like(type), bits));
}

static void replace_by_log(logger *log, ir_value v)
{
    const ir_inst *inst = ir_at(log->r.from, v);
    ir_value logged = read_value(log, v);
    bool has_gradient_path = inst->op == IR_LOAD && ir_is_float(inst->type);
    log->r.map[v] =
        has_gradient_path ? ir_binary(log->r.to, IR_REPLAYED, log->r.map[v], logged) : logged;
}

static void store_from_log(logger *log, ir_value v)
{
    ir_inst store = rewrite_operands(&log->r, v);
    store.arg[1] = ir_binary(log->r.to, IR_REPLAYED, store.arg[1], read_value(log, v));
    ir_emit(log->r.to, store);
}

static ir_func *add_logs(arena *memory, const ir_func *from, const log_plan *plan, bool writing)
{
    logger log = {.r = rewrite_begin(memory, from), .plan = plan, .writing = writing};
    ir_func *fn = log.r.to;
    log.frame = NEW_ARRAY(memory, ir_value, from->insts.count);
    log.frame[0] = ir_int(fn, IR_I64, 0);
    log.thread = ir_thread_number(fn);
    log.cursor = ir_variable(fn, ir_int(fn, IR_I64, plan->frame_words[0]));
    log.chunk_end = ir_local(fn, IR_I64, 1);

    for (ir_value v = 1; v < from->insts.count; v++) {
        const ir_inst *inst = ir_at(from, v);
        if (!writing && plan->logged[v] && inst->op == IR_STORE) {
            store_from_log(&log, v);
            continue;
        }
        if (writing && inst->op == IR_REPLAYED)
            log.r.map[v] = log.r.map[inst->arg[0]];
        else
            rewrite_copy(&log.r, v);
        if (plan->frame_words[v]) {
            ir_value body = ir_loop_body(from, v);
            rewrite_range(&log.r, v + 1, body);
            start_frame(&log, v);
            v = body - 1;
        } else if (plan->logged[v] && writing) {
            write_value(&log, v);
        } else if (plan->logged[v]) {
            replace_by_log(&log, v);
        }
    }
    return fn;
}

ir_func *pass_write_logs(arena *memory, const ir_func *fn, const log_plan *plan)
{
    return add_logs(memory, fn, plan, true);
}

ir_func *pass_read_logs(arena *memory, const ir_func *fn, const log_plan *plan)
{
    return add_logs(memory, fn, plan, false);
}
