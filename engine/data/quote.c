#include "data/quote.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

void ls_append_for_shell(char *text, size_t size, const char *word) {
    bool plain = true;
    for (const char *letter = word; *letter; letter++)
        plain &= isalnum((unsigned char)*letter) || strchr("_./:+,@%=-", *letter);
    ls_append(text, size, "%s", plain ? word : "'");
    for (const char *letter = word; !plain && *letter; letter++)
        ls_append(text, size, *letter == '\'' ? "'\\'%c" : "%c", *letter);
    if (!plain) ls_append(text, size, "'");
}
