#include "support/suggest.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_NAME = 64
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Levenshtein distance, ignoring case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t length = strlen(b);
    size_t row[LONGEST_NAME + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;

    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t differs = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
            size_t replaced = diagonal + differs;
            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void suggestion_offer(suggestion *search, const char *candidate)
{
    size_t length = strlen(search->wanted);
    if (length > LONGEST_NAME || strlen(candidate) > LONGEST_NAME)
        return;

    size_t distance = edit_distance(search->wanted, candidate);
    if (distance > (length + 2) / 3 || distance >= length)
        return;
    if (!search->best || distance < search->distance) {
        search->best = candidate;
        search->distance = distance;
    }
}
