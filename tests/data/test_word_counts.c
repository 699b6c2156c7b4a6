/* test_word_counts.c: words that come too late are left out alike in any room. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "data/room.h"
#include "data/text/word_counts.h"

enum { MOST = 1 << 20 };

static void add(ls_word_counts *counts, int number, int times) {
    char word[16];
    ls_error err;
    (void)snprintf(word, sizeof word, "%07d", number);
    while (times--)
        assert_false(ls_word_counts_add(counts, word, &err));
}

static void count_in(int64_t room) {
    ls_word_counts counts = {0};
    ls_error err;
    assert_false(ls_room_set(room, &err));
    for (int number = 0; number < MOST; number++)
        add(&counts, number, 1);
    add(&counts, MOST, 9);
    add(&counts, 5, 1);
    add(&counts, MOST - 1, 2);
    assert_false(ls_word_counts_rank(&counts, &err));
    assert_int_equal(ls_has_spilled(), room < LS_GIB);
    assert_int_equal(counts.count, MOST);
    assert_string_equal(ls_ranked_word(&counts, 0), "1048575");
    assert_string_equal(ls_ranked_word(&counts, 1), "0000005");
    assert_string_equal(ls_ranked_word(&counts, 2), "0000000");
    assert_string_equal(ls_ranked_word(&counts, MOST - 1), "1048574");
    ls_word_counts_free(&counts);
    assert_false(ls_has_spilled());
}

static void only_the_first_million_words_count(void **state) {
    (void)state;
    count_in(64 * LS_MIB);
    count_in(8 * LS_GIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_first_million_words_count)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
