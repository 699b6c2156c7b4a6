#include "data/text/unicode.h"

#include <string.h>
#include <utf8proc.h>

int32_t ls_take_letter(const char **text) {
    int32_t letter = (uint8_t)(*text)[0];
    utf8proc_ssize_t size = letter != 0;
    if (letter >= 0x80)
        size = utf8proc_iterate((const uint8_t *)*text,
                                (utf8proc_ssize_t)strnlen(*text, LS_LONGEST_LETTER), &letter);
    if (size < 0) return -1;
    *text += size;
    return letter;
}

int32_t ls_with_accent(int32_t letter, int32_t accent) {
    int32_t both[] = {letter, accent};
    return utf8proc_normalize_utf32(both, 2, UTF8PROC_STABLE | UTF8PROC_COMPOSE) == 1 ? *both : 0;
}

int ls_put_letter(char *text, int32_t letter) {
    return utf8proc_codepoint_valid(letter) ? (int)utf8proc_encode_char(letter, (uint8_t *)text)
                                            : 0;
}

int32_t ls_plain_letter(int32_t letter) {
    if (letter >= 0xff01 && letter <= 0xff5e) letter += '!' - 0xff01;
    return utf8proc_tolower(letter);
}

/* Unicode files these under symbols, yet calls them alphabetic, which utf8proc does not tell. */
static bool is_enclosed_letter(int32_t letter) {
    return (letter >= 0x24b6 && letter <= 0x24e9) ||
           (letter >= 0x1f130 && letter <= 0x1f189 && (letter - 0x1f130) % 32 < 26);
}

bool ls_is_wordy(int32_t letter) {
    utf8proc_category_t category = utf8proc_category(letter);
    /* The letters, the marks and the digits come in a row. */
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           is_enclosed_letter(letter);
}

bool ls_is_utf8(const char *text) {
    int32_t letter;
    while ((letter = ls_take_letter(&text)) > 0) {
    }
    return !letter;
}

bool ls_compose(char *to, int64_t size, const char *text) {
    const utf8proc_option_t nfc = UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    int32_t letters[2 * LS_LONGEST_COMPOSED + 1];
    utf8proc_ssize_t most = sizeof letters / sizeof *letters - 1;
    utf8proc_ssize_t length = utf8proc_decompose((const uint8_t *)text, 0, letters, most, nfc);
    if (length < 0 || length > most) return false;
    length = utf8proc_reencode(letters, length, nfc);
    if (length < 0 || length >= size) return false;
    memcpy(to, letters, (size_t)length + 1);
    return true;
}

int ls_compose_names(const char **names, int64_t count, ls_pool *pool, ls_error *err) {
    for (int64_t i = 0; i < count; i++) {
        char name[LS_LONGEST_COMPOSED];
        bool changes = ls_compose(name, sizeof name, names[i]) && strcmp(name, names[i]) != 0;
        for (int64_t other = 0; changes && other < count; other++)
            changes = strcmp(name, names[other]) != 0;
        if (changes) LS_TRY(LS_PRINT(names[i], pool, err, "%s", name));
    }
    return 0;
}

ls_text_extent ls_fit_text(const char *text, int columns) {
    ls_text_extent fit = {0};
    const char *end = text;
    for (int32_t letter; (letter = ls_take_letter(&end)) > 0;) {
        int width = utf8proc_charwidth(letter);
        if (fit.columns + width > columns) break;
        fit = (ls_text_extent){(int)(end - text), fit.columns + width};
    }
    return fit;
}
