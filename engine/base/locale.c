#include "base/locale.h"

/* Given this while it is 0, uselocale changes nothing. */
static _Thread_local locale_t host;

ls_locales ls_enter_c_locale(void) {
    /* The C library has this one built in, so it cannot fail and needs no freeing. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    ls_locales before = {uselocale(plain), host};
    if (before.current != plain) host = before.current;
    return before;
}

ls_locales ls_enter_host_locale(void) {
    return (ls_locales){uselocale(host), host};
}

void ls_leave_locale(const ls_locales *before) {
    uselocale(before->current);
    host = before->host;
}
