#include "data/text/unicode.h"

#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wctype.h>

static locale_t utf8;

static void load(void) {
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

int ls_load_unicode(ls_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return utf8 ? 0 : LS_FAIL(err, "text needs the locale C.UTF-8; install the package libc-bin");
}

static bool is_letter(wchar_t letter) {
    return letter >= 0 && letter <= 0x10ffff && (letter < 0xd800 || letter > 0xdfff);
}

static wchar_t take_code(const char **text) {
    wchar_t letter = (unsigned char)**text;
    size_t size = letter != 0;
    if (letter >= 0x80) {
        locale_t before = uselocale(utf8);
        size = mbrtowc(&letter, *text, strnlen(*text, LS_LONGEST_LETTER), &(mbstate_t){0});
        uselocale(before);
    }
    if (size > LS_LONGEST_LETTER || !is_letter(letter)) return -1;
    *text += size;
    return letter;
}

/* Returns 0 unless the two make one letter of a European language. */
static wchar_t joined(wchar_t letter, wchar_t accent) {
    static const struct {
        wchar_t accent;
        const wchar_t *bare, *accented;
    } table[] = {
        {0x300, L"AEIOUaeiou", L"ÀÈÌÒÙàèìòù"},
        {0x301, L"AEIOUYaeiouyCcLlNnRrSsZz", L"ÁÉÍÓÚÝáéíóúýĆćĹĺŃńŔŕŚśŹź"},
        {0x302, L"AEIOUaeiouCcGgHhJjSsWwYy", L"ÂÊÎÔÛâêîôûĈĉĜĝĤĥĴĵŜŝŴŵŶŷ"},
        {0x303, L"ANOanoIiUu", L"ÃÑÕãñõĨĩŨũ"},
        {0x304, L"AaEeIiOoUu", L"ĀāĒēĪīŌōŪū"},
        {0x306, L"AaEeGgIiOoUuИи", L"ĂăĔĕĞğĬĭŎŏŬŭЙй"},
        {0x307, L"CcEeGgIZz", L"ĊċĖėĠġİŻż"},
        {0x308, L"AEIOUaeiouyYЕе", L"ÄËÏÖÜäëïöüÿŸЁё"},
        {0x30a, L"AaUu", L"ÅåŮů"},
        {0x30b, L"OoUu", L"ŐőŰű"},
        {0x30c, L"CcDdEeLlNnRrSsTtZz", L"ČčĎďĚěĽľŇňŘřŠšŤťŽž"},
        {0x327, L"CcGgKkLlNnRrSsTt", L"ÇçĢģĶķĻļŅņŖŗŞşŢţ"},
        {0x328, L"AaEeIiUu", L"ĄąĘęĮįŲų"},
    };
    for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
        const wchar_t *found = table[i].accent == accent ? wcschr(table[i].bare, letter) : NULL;
        if (found) return table[i].accented[found - table[i].bare];
    }
    return 0;
}

wchar_t ls_take_letter(const char **text) {
    wchar_t letter = take_code(text);
    const char *after = *text;
    wchar_t both = letter > 0 && *after == '\xcc' ? joined(letter, take_code(&after)) : 0;
    if (both) *text = after;
    return both ? both : letter;
}

int ls_put_letter(char *text, wchar_t letter) {
    char bytes[MB_LEN_MAX];
    if (!is_letter(letter)) return 0;
    *text = (char)letter;
    if (letter < 0x80) return 1;
    locale_t before = uselocale(utf8);
    size_t size = wcrtomb(bytes, letter, &(mbstate_t){0});
    uselocale(before);
    memcpy(text, bytes, size);
    return (int)size;
}

wchar_t ls_plain_letter(wchar_t letter) {
    if (letter >= 0xff01 && letter <= 0xff5e) letter += '!' - 0xff01;
    return (wchar_t)towlower_l((wint_t)letter, utf8);
}

bool ls_is_wordy(wchar_t letter) {
    return letter > 0 && (iswalnum_l((wint_t)letter, utf8) ||
                          iswctype_l((wint_t)letter, wctype_l("combining", utf8), utf8));
}

ls_text_extent ls_fit_text(const char *text, int columns) {
    ls_text_extent fit = {0};
    locale_t before = uselocale(utf8);
    const char *end = text;
    for (wchar_t letter; (letter = take_code(&end)) > 0;) {
        int width = wcwidth(letter) < 0 ? 1 : wcwidth(letter);
        if (fit.columns + width > columns) break;
        fit = (ls_text_extent){(int)(end - text), fit.columns + width};
    }
    uselocale(before);
    return fit;
}

bool ls_is_utf8(const char *text) {
    wchar_t letter;
    while ((letter = ls_take_letter(&text)) > 0) {
    }
    return !letter;
}
