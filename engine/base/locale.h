/* locale.h: the engine works in the C locale, whichever one its host program has set.
 *
 * That settles the decimal point, letter case and the order of file names, also inside libraries.
 * Only the calling thread's locale changes, and only for as long as the engine has that thread.
 */
#ifndef LS_BASE_LOCALE_H
#define LS_BASE_LOCALE_H

#include <locale.h>

/* The first line of each public function that reads or writes text, and of each of our threads.
 * It holds until the function returns. */
#define LS_USE_C_LOCALE LS_USE_LOCALE(ls_enter_c_locale())
/* The same, for a function that calls the host back. */
#define LS_USE_HOST_LOCALE LS_USE_LOCALE(ls_enter_host_locale())

#define LS_USE_LOCALE(entry) \
    __attribute__((cleanup(ls_leave_locale), unused)) const ls_locales locales_before = (entry)

typedef struct {
    locale_t current, host;
} ls_locales;

ls_locales ls_enter_c_locale(void);
ls_locales ls_enter_host_locale(void);
void ls_leave_locale(const ls_locales *before);

#endif
