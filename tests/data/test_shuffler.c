/* test_shuffler.c: the order of a shuffle does not depend on its memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "data/pack/shuffler.h"

enum { COUNT = 300 };

typedef struct {
    int32_t order[COUNT];
    int count;
} listing;

static int note(const ls_record *record, void *context, ls_error *err) {
    (void)err;
    listing *list = context;
    int32_t number;
    memcpy(&number, record->label.bytes, sizeof number);
    assert_int_equal(record->input.size, number % 50);
    for (int64_t i = 0; i < record->input.size; i++)
        assert_int_equal(((const uint8_t *)record->input.bytes)[i], number % 256);
    assert_in_range(list->count, 0, COUNT - 1);
    list->order[list->count++] = number;
    return 0;
}

static listing shuffled_in(int64_t memory) {
    ls_error err;
    ls_shuffler *shuffler;
    listing list = {0};
    assert_false(ls_shuffler_open(&shuffler, &(ls_shuffle_request){COUNT, 5, "out", memory}, &err));
    for (int32_t number = 0; number < COUNT; number++) {
        uint8_t bytes[50];
        memset(bytes, number, sizeof bytes);
        ls_record record = {{bytes, number % 50}, {&number, sizeof number}};
        assert_false(ls_shuffler_add(shuffler, &record, &err));
    }
    assert_false(ls_shuffler_drain(shuffler, note, &list, &err));
    ls_shuffler_close(shuffler);
    assert_int_equal(list.count, COUNT);
    return list;
}

static void piles_that_are_dealt_again_come_out_the_same(void **state) {
    (void)state;
    listing roomy = shuffled_in(LS_MIB), tight = shuffled_in(250);
    assert_memory_equal(roomy.order, tight.order, sizeof roomy.order);
    int seen[COUNT] = {0}, in_place = 0;
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(seen[roomy.order[i]]++, 0);
        in_place += roomy.order[i] == i;
    }
    assert_in_range(in_place, 0, 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(piles_that_are_dealt_again_come_out_the_same)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
