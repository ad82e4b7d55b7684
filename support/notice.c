#include "support/notice.h"

#include <stddef.h>

#include "support/lock.h"

void notice_post(notice_slot *slot)
{
    runtime_lock();
    notice *waiting = *slot;
    if (waiting && !waiting->posted) {
        waiting->posted = true;
        waiting->next = waiting->box->first;
        waiting->box->first = waiting;
    }
    runtime_unlock();
}

void notice_withdraw(notice_slot *slot, notice *mine)
{
    runtime_lock();
    if (*slot == mine)
        *slot = NULL;
    runtime_unlock();
}

void *notice_take(notice_box *box)
{
    if (!box->first)
        return NULL;
    runtime_lock();
    notice *taken = box->first;
    box->first = taken->next;
    taken->posted = false;
    runtime_unlock();
    return taken->subject;
}
