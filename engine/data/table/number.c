#include "data/table/number.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arithmetic.h"

#define DIGITS "0123456789"
enum { LONGEST = 400, MOST_GROUPS = 4, SHORTEST_LIST = 3, LONGEST_UNIT = 4 };

static bool skip(const char **text, const char *prefix) {
    bool found = !strncmp(*text, prefix, strlen(prefix));
    if (found) *text += strlen(prefix);
    return found;
}

static size_t copy_digits(char **to, const char **from) {
    size_t count = strspn(*from, DIGITS);
    memcpy(*to, *from, count);
    *to += count;
    *from += count;
    return count;
}

static bool skip_group_mark(const char **text, ls_notation notation) {
    return skip(text, notation == LS_DECIMAL_POINT ? "," : ".") || skip(text, " ") ||
           skip(text, "\xc2\xa0") || skip(text, "\xe2\x80\xaf");
}

/* Writes the cell again as C would. */
static bool respell(char *to, const char *cell, ls_notation notation) {
    if (skip(&cell, "-") || skip(&cell, "\xe2\x88\x92"))
        *to++ = '-';
    else
        skip(&cell, "+");
    bool may_group = *cell != '0';
    size_t digits = copy_digits(&to, &cell);
    for (int groups = 0; may_group && digits && digits <= 3 && skip_group_mark(&cell, notation);)
        if (copy_digits(&to, &cell) != 3 || ++groups > MOST_GROUPS) return false;
    if (skip(&cell, notation == LS_DECIMAL_POINT ? "." : ",")) {
        *to++ = '.';
        digits += copy_digits(&to, &cell);
    }
    if (skip(&cell, "e") || skip(&cell, "E")) {
        *to++ = 'e';
        if (*cell == '-' || *cell == '+') *to++ = *cell++;
        if (!copy_digits(&to, &cell)) return false;
    }
    *to = '\0';
    return digits && !*cell;
}

bool ls_cell_number(double *number, const char *cell, ls_notation notation) {
    /* Most cells of a large file are small whole numbers. */
    int64_t whole = 0, length = 0;
    for (; length < 15 && cell[length] >= '0' && cell[length] <= '9'; length++)
        whole = 10 * whole + cell[length] - '0';
    *number = (double)whole;
    if (length && !cell[length]) return true;

    char plain[LONGEST + 1];
    if (strnlen(cell, LONGEST) < LONGEST && respell(plain, cell, notation))
        return isfinite(*number = strtod(plain, NULL));
    *number = !strcasecmp(cell, "true");
    return *number == 1 || !strcasecmp(cell, "false");
}

bool ls_cell_is_number(const char *cell) {
    double unused;
    return ls_cell_number(&unused, cell, LS_DECIMAL_POINT) ||
           ls_cell_number(&unused, cell, LS_DECIMAL_COMMA);
}

bool ls_cell_is_amount(const char *cell) {
    const char *digits = cell + strspn(cell, "$€£¥₹(-+ \xc2\xa0");
    const char *unit = digits + strspn(digits, DIGITS ".,' \xc2\xa0");
    if (!strspn(digits, DIGITS) || unit[-1] == '.' || strpbrk(unit, DIGITS)) return false;
    if (*unit)
        return strlen(unit) <= LONGEST_UNIT && !(strlen(unit) == 2 && strstr("st nd rd th", unit));
    /* Dates and lists have nothing but digits, points and spaces too. */
    return digits > cell + strspn(cell, "-+") || strchr(cell, '\'') || ls_cell_is_number(cell);
}

int64_t ls_cell_list(float *values, int64_t room, int64_t *strays, const char *cell) {
    static const char gap[] = " \t\r\n,[]";
    bool bracketed = *cell == '[', by_commas = false;
    int64_t count = 0, not_bytes = 0;
    for (;; count++) {
        size_t skipped = strspn(cell, gap), length = strcspn(cell + skipped, gap);
        bool comma = memchr(cell, ',', skipped);
        if (!length) break;
        /* "1,5 2,5" has decimal commas. */
        if (length >= LONGEST || (count > 1 && comma != by_commas)) return 0;
        by_commas = comma;
        char item[LONGEST];
        *(char *)mempcpy(item, cell + skipped, length) = '\0';
        cell += skipped + length;
        double number;
        if (!ls_cell_number(&number, item, LS_DECIMAL_POINT)) return 0;
        if (count < room) values[count] = (float)number;
        not_bytes += !ls_is_byte(number);
    }
    if (!bracketed && count < SHORTEST_LIST) return 0;
    if (strays) *strays = not_bytes;
    return count;
}

bool ls_cell_is_missing(const char *cell) {
    static const char *const spellings[] = {"",     "?",    "na",  "n/a", "nan",
                                            "null", "none", "inf", "-inf"};
    for (int i = 0; i < LS_COUNT(spellings); i++)
        if (!strcasecmp(cell, spellings[i])) return true;
    return *cell == '#' && (cell[1] == 'N' || strchr(cell, '!')); /* #N/A, #DIV/0! */
}
