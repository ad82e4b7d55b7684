/* The passes. Each builds a new function in `memory`, may raise, and states its contract at the
 * top of its file. */
#pragma once

#include "codegen/ir/calls.h"

ir_func *pass_target(arena *memory, const ir_func *fn, bool is_gpu);
ir_func *pass_promote(arena *memory, const ir_func *fn);
ir_func *pass_promote_small(arena *memory, const ir_func *fn);
ir_func *pass_simplify(arena *memory, const ir_func *fn);
ir_func *pass_dce(arena *memory, const ir_func *fn);
ir_func *pass_fuse(arena *memory, const ir_func *fn);
ir_func *pass_unroll(arena *memory, const ir_func *fn, uint32_t max_trips);
ir_func *pass_roll(arena *memory, const ir_func *fn);
bool has_large_values(const ir_func *fn); /* if not, there is nothing to roll */
ir_func *pass_forward_copies(arena *memory, const ir_func *fn);
ir_func *pass_uncheck(arena *memory, const ir_func *fn);
ir_func *pass_drop_checks(arena *memory, const ir_func *fn, uint64_t proven);
ir_func *pass_mirror(arena *memory, const ir_func *fn);
ir_func *pass_order_threads(arena *memory, const ir_func *fn, unsigned axes);
ir_func *pass_strip(arena *memory, const ir_func *fn);
ir_func *pass_specialise(arena *memory, const ir_func *fn, const ir_facts *facts, uint32_t rank);
ir_func *pass_sink_sums(arena *memory, const ir_func *fn);
ir_func *pass_merge_sums(arena *memory, const ir_func *fn);
ir_func *pass_own_cells(arena *memory, const ir_func *fn);
ir_func *pass_hoist_loads(arena *memory, const ir_func *fn);
ir_func *pass_enclose_calls(arena *memory, const ir_func *fn);

/* Where each call starts of the largest function that would stay a call. */
ir_value_list find_repeated_calls(arena *memory, const ir_func *fn);

/* NULL if there is no chain to roll. New locations go into `lasting`. */
ir_func *pass_roll_calls(arena *memory, arena *lasting, const ir_func *fn);

ir_func *pass_split(arena *memory, const ir_func *fn);
ir_func *pass_constants_first(arena *memory, const ir_func *fn);
ir_func *pass_share_calls(arena *memory, const ir_func *fn);
ir_func *pass_widen_half(arena *memory, const ir_func *fn);
