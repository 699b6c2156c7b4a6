#include "data/unicode.h"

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

wchar_t ls_take_letter(const char **text) {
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

int ls_put_letter(char *text, wchar_t letter) {
    char bytes[MB_LEN_MAX];
    if (!is_letter(letter)) return 0;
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

bool ls_is_utf8(const char *text) {
    wchar_t letter;
    while ((letter = ls_take_letter(&text)) > 0) {
    }
    return !letter;
}
