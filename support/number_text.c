#include "support/number_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    KIBIBYTE = 1024,
    HUNDREDTHS = 100
};

number_text spell_number(double value, int digits)
{
    number_text out;
    (void)snprintf(out.text, sizeof out.text, "%.*g", digits, value);

    /* The locale's decimal point may have several bytes. */
    char *point = out.text + strspn(out.text, "-0123456789");
    if (isfinite(value) && *point && *point != 'e') {
        const char *decimals = point + strcspn(point, "0123456789");
        *point = '.';
        memmove(point + 1, decimals, strlen(decimals) + 1);
    }
    return out;
}

number_text spell_bytes(uint64_t bytes)
{
    number_text out;
    int length = snprintf(out.text, sizeof out.text, "%" PRIu64 " bytes", bytes);
    if (bytes < KIBIBYTE)
        return out;

    const char *unit = "KMGTPE";
    double scaled = (double)bytes / KIBIBYTE;
    for (; scaled >= KIBIBYTE; unit++)
        scaled /= KIBIBYTE;
    int hundredths = (int)ceil(scaled * HUNDREDTHS);
    (void)snprintf(out.text + length, sizeof out.text - (size_t)length, " (%d.%02d %ciB)",
                   hundredths / HUNDREDTHS, hundredths % HUNDREDTHS, *unit);
    return out;
}
