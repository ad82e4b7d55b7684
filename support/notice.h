/* Notices: how any thread tells an owner that one of its many things needs a look. */
#pragma once

#include <stdbool.h>

typedef struct notice {
    struct notice *next;
    struct notice_box *box;
    void *subject;
    bool posted;
} notice;

/* Start from {0}. */
typedef struct notice_box {
    notice *_Atomic first;
} notice_box;

/* Where a notice waits to be posted. It may be empty. */
typedef notice *_Atomic notice_slot;

/* Puts the slot's notice into its box, unless it is there already. */
void notice_post(notice_slot *slot);

/* Empties the slot if it holds `mine`. */
void notice_withdraw(notice_slot *slot, notice *mine);

/* Removes a notice and returns its subject, or NULL if there is none. */
void *notice_take(notice_box *box);
