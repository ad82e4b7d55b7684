#include "runtime/library/algorithms/totals.h"

enum {
    FAN = 256 /* as in scan.aj */
};

static own_kernel scan_groups = OWN_KERNEL("scan.aj", "scan_groups");

aj_status totals_create(job *work, const type *element, int64_t threads, aj_array **tree)
{
    int64_t cells = 0;
    int64_t count = threads;
    for (; count > FAN; count = parts_of(count, FAN))
        cells += FAN * parts_of(count, FAN);
    return job_array(work, element, 1, &(int64_t){cells + count}, false, tree);
}

aj_status totals_scan(const job *work, aj_array *tree, int64_t threads)
{
    int64_t level = 0;
    for (int64_t count = threads; count > FAN; count = parts_of(count, FAN)) {
        int64_t groups = parts_of(count, FAN);
        TRY(job_launch(work, &scan_groups, groups,
                       OWN_ARGS(aj_arg_array(tree), aj_arg_int(level), aj_arg_int(count))));
        level += FAN * groups;
    }
    return AJ_OK;
}
