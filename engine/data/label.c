#include "data/label.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/text/unicode.h"

static int number_of_one_hot(double *number, const ls_row_form *form, const void *row,
                             ls_error *err) {
    int64_t width = ls_row_elements(form), ones = 0, zeros = 0;
    for (int64_t i = 0; i < width; i++) {
        double value = ls_element_value(form->element, row, i);
        if (value == 1) *number = (double)i;
        ones += value == 1;
        zeros += value == 0;
    }
    if (ones == 1 && zeros == width - 1) return 0;
    return LS_REFUSE(err,
                     "the label's %" PRId64 " values are not one-hot (a single 1 among zeros); "
                     "correct them, or for such targets set loss to bce or mse",
                     width);
}

static int label_of_text(ls_label label, const char *text, ls_error *err) {
    size_t length = strlen(text);
    if (!length)
        return LS_REFUSE(err,
                         "the label is empty; give every sample a class, or set ignore_label=nan");
    /* Reading cuts text off here, which could make two classes one. */
    if (length >= LS_NAME_BYTES - 1)
        return LS_REFUSE(err, "the label '%.40s...' is over %d bytes long; check data.labels", text,
                         LS_NAME_BYTES - 2);
    if (ls_compose(label, LS_NAME_BYTES, text)) return 0;
    return LS_REFUSE(err, "the label is not UTF-8 text; save it in UTF-8");
}

int ls_label_of_row(ls_label label, const ls_row_form *form, const void *row, ls_error *err) {
    if (form->element.kind == LS_STRING) return label_of_text(label, row, err);
    double number = ls_element_value(form->element, row, 0);
    if (ls_row_elements(form) > 1) LS_TRY(number_of_one_hot(&number, form, row, err));
    if (!isfinite(number))
        return LS_REFUSE(err, "the label is %s; give every sample a class, or set ignore_label=%g",
                         !isnan(number) ? "infinite"
                         : form->gaps   ? "missing"
                                        : "NaN",
                         isnan(number) ? NAN : number);
    if (number != floor(number))
        return LS_REFUSE(err,
                         "the label %.7g is not a whole number; correct it, or for real-valued "
                         "targets set loss to mse",
                         number);
    if (fabs(number) >= 0x1p53)
        return LS_REFUSE(err, "the label %g is too large for a class; store such labels as text",
                         number);
    snprintf(label, LS_NAME_BYTES, "%" PRId64, (int64_t)number);
    return 0;
}

bool ls_label_number(int64_t *number, const char *label) {
    const char *digits = label + (*label == '-');
    size_t count = strspn(digits, "0123456789");
    if (!count || count > 16 || digits[count] || (*digits == '0' && label[1])) return false;
    *number = strtoll(label, NULL, 10);
    return true;
}

static void fold(ls_label folded, const char *label) {
    int length = 0;
    for (int32_t letter; (letter = ls_take_letter(&label)) > 0;)
        if (length + LS_LONGEST_LETTER < LS_NAME_BYTES && (length || letter != ' '))
            length += ls_put_letter(folded + length, ls_plain_letter(letter));
    while (length && strchr(" .", folded[length - 1]))
        length--;
    folded[length] = '\0';
}

int ls_check_lookalikes(const ls_lexicon *labels, ls_pool *pool, ls_error *err) {
    ls_lexicon seen = {0};
    for (int64_t i = 0; i < labels->count; i++) {
        const ls_word *word = ls_word_at(labels, i);
        ls_label folded;
        fold(folded, word->text);
        /* In handwriting, a and A are classes of their own. */
        int64_t other = seen.words && strlen(folded) > 2 ? ls_lexicon_find(&seen, folded) : -1;
        if (other < 0) {
            LS_TRY(ls_lexicon_add(&seen, (ls_word){folded, .first = i}, pool, err));
            continue;
        }
        const ls_word *first = &labels->words[seen.words[other].first];
        return LS_REFUSE(err,
                         "the labels '%s' (%s) and '%s' (%s) may be one class; spell them alike, "
                         "or if they are two, train with classes=%" PRId64,
                         first->text, ls_counted(first->count, "sample").text, word->text,
                         ls_counted(word->count, "sample").text, labels->count);
    }
    return 0;
}

int ls_mention_lookalikes(const ls_log *log, const ls_lexicon *labels, ls_pool *pool,
                          ls_error *err) {
    int status = ls_check_lookalikes(labels, pool, err);
    if (status != LOCKSTEP_BAD_INPUT) return status;
    ls_say(log, LOCKSTEP_WARNING, "%s", err->message);
    return 0;
}
