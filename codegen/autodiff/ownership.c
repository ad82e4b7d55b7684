/* The test comes from a probe: a function that only exchanges the doubtful cells. Threads own those
 * whose exchanges specialisation makes plain. Linear indices get a second chance (spacing.h). */
#include "codegen/autodiff/ownership.h"

#include <string.h>

#include "codegen/ir/collisions.h"
#include "codegen/ir/liveness.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/bounds.h"

typedef struct {
    arena *lasting;
    arena scratch;
    const ir_func *fn;
    ownership_test out;
} job;

static ir_func *make_probe(arena *memory, const ir_func *fn, const bool *doubtful)
{
    liveness live = liveness_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *store = ir_at(fn, v);
        if (store->op == IR_STORE && doubtful[store->root]) {
            liveness_keep(&live, store->region);
            liveness_keep(&live, store->arg[0]);
        }
    }

    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_STORE && doubtful[inst->root])
            ir_write(r.to, IR_ATOMIC_EXCHANGE, r.map[inst->arg[0]], (uint32_t)inst->bits,
                     ir_constant(r.to, inst->type, 0));
        else if (live.kept[v])
            rewrite_copy(&r, v);
    }
    r.to->ordered_axes = 0;
    ir_find_usage(r.to);
    return r.to;
}

/* The doubtful roots whose cells are owned if the launch proves all its checks, or else none. */
static bool *find_owned(job *j, const bool *doubtful, bool proves_all)
{
    const ir_func *probe = make_probe(&j->scratch, j->fn, doubtful);
    uint32_t count = probe->roots.count;
    ir_facts *facts = NEW_ARRAY(&j->scratch, ir_facts, count);
    for (uint32_t i = 0; i < count; i++)
        facts[i].alias = i;

    const ir_func *specialised = NULL;
    uint64_t proven = proves_all ? range_test_all(range_test_new(&j->scratch, probe)) : 0;
    or_raise(codegen_specialise(&j->scratch, probe, facts, probe->rank, proven, &specialised));
    bool *owned = NEW_ARRAY(j->lasting, bool, count);
    for (uint32_t i = 0; i < count; i++)
        owned[i] = doubtful[i] && !(specialised->roots.items[i].usage & IR_ATOMICS);
    return owned;
}

static void make_test(void *context)
{
    job *j = context;
    uint32_t count = j->fn->roots.count;
    bool *doubtful = ir_doubtful_roots(&j->scratch, j->fn);

    /* Tiles that reach past the array's end fail the launch's test, and need none. */
    if (j->fn->block.form != IR_ONE_THREAD && memchr(doubtful, true, count)) {
        const bool *owned = find_owned(j, doubtful, false);
        for (uint32_t root = 0; root < count; root++)
            doubtful[root] &= !owned[root];
    }
    if (!memchr(doubtful, true, count))
        return;
    j->out.doubtful = arena_copy(j->lasting, doubtful, count, sizeof(bool));
    j->out.provable = find_owned(j, doubtful, true);
    j->out.test = range_test_new(j->lasting, make_probe(&j->scratch, j->fn, j->out.provable));
    j->out.root_count = count;
    j->out.spacings = NEW_ARRAY(j->lasting, const spacing_test *, count);
    for (int32_t root = 0; root < (int32_t)count; root++) {
        if (doubtful[root])
            j->out.spacings[root] = spacing_test_new(j->lasting, j->fn, root);
    }
}

aj_status ownership_test_new(arena *memory, const ir_func *fn, ownership_test *out)
{
    job j = {.lasting = memory, .fn = fn};
    aj_status status = attempt(make_test, &j);
    arena_free(&j.scratch);
    *out = j.out;
    return status;
}

void ownership_test_run(const ownership_test *test, const ir_arguments *arguments, ir_facts *facts)
{
    bool holds = range_test_run(test->test, arguments) == range_test_all(test->test);
    for (uint32_t i = 0; i < test->root_count; i++) {
        bool is_owned = !test->doubtful[i] || (holds && test->provable[i]) ||
                        (test->spacings[i] && spacing_test_run(test->spacings[i], arguments));
        facts[i].stores_meet = !is_owned;
    }
}
