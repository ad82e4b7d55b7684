#include "codegen/front/overflow.h"

#include "support/log.h"

static bool same_place(const source_loc *a, const source_loc *b)
{
    return a->file == b->file && a->line == b->line && a->column == b->column;
}

void overflow_note(lowering *l, ir_type scalar)
{
    if (l->is_kernel && l->fn->loc)
        PUSH(l->memory, &l->overflows, ((overflow){l->fn->loc, scalar}));
}

bool overflow_retract(lowering *l)
{
    uint32_t before = l->overflows.count;
    while (l->overflows.count) {
        const overflow *last = &l->overflows.items[l->overflows.count - 1];
        if (last->loc != l->fn->loc || last->scalar != IR_F32)
            break;
        l->overflows.count--;
    }
    return l->overflows.count < before;
}

/* Inlining and unrolling may lower one literal many times. */
void overflow_warn(const lowering *l)
{
    const overflow *all = l->overflows.items;
    for (uint32_t i = 0; i < l->overflows.count; i++) {
        uint32_t first = 0;
        while (!same_place(all[first].loc, all[i].loc))
            first++;
        if (first < i)
            continue;
        set_error(all[i].loc,
                  "a number here is too large for %s, and becomes an infinity; write inf if that "
                  "is meant",
                  ir_type_name(all[i].scalar));
        log_message(AJ_LOG_WARNING, "%s", aj_last_error());
    }
}
