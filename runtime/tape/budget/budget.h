/* Memory budgets, as the rest of the tape sees them. A recording has one if it has a `history`.
 *
 *   trace.c     notes which values each entry takes and gives
 *   region.c    follows the values that the buffers hold
 *   store.c     keeps some of those that are overwritten
 *   orphans.c   takes back the memory of arrays that only the tape still owns
 *   schedule.c  chooses, during backward, what to run again and what to keep
 *   rerun.c     runs it, in the store's own memory */
#pragma once

#include "runtime/tape/gradients.h"

/* Gives an empty recording a budget. */
aj_status budget_create(recording *work, uint64_t bytes);
void budget_free(recording *work);

/* These come before the barrier of such an entry. */
aj_status budget_before_transfer(recording *work, entry *step);
aj_status budget_before_custom(recording *work, entry *step);

/* This takes the place of announcing a launch's writes and running it. `roots` are those expected
 * for its derivative and `needed` the rows that the adjoint reads of each; both are NULL if there
 * is no adjoint. */
aj_status budget_launch(recording *work, entry *step, const layout **roots, const row_span *needed);

/* After the entry's work. */
aj_status budget_close(recording *work, entry *step);

/* Takes in what has happened to the tape's arrays: to all of them, or to those that said so. */
aj_status budget_poll(recording *work, bool all);

void budget_set_disposable(recording *work, bool disposable);
void budget_drop_spare(recording *work);
void budget_describe(const recording *work, aj_tape_info *info);

/* False without a budget. */
bool budget_has_given_up(const recording *work);

/* Whether the tape has freed the buffer's memory, so that its arrays are only shapes. */
bool budget_has_emptied(const buffer_use *seen);

/* Once the live entries are known: fails if they cannot be reversed within the budget. */
aj_status budget_check(recording *work);

/* Runs their adjoints. */
aj_status budget_reverse(recording *work);
