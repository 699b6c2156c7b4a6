/* test_ops.c: no row of the table of ops lacks a rule, and the verifier finds a broken graph. */
// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on
#include <string.h>

#include "ir/verify.h"
#include "ops/ops.h"

#define REQUIRE(op, condition) \
    if (!(condition)) fail_msg("the op %s fails: %s", (op)->name, #condition)

static void check_kernel(const ls_op *op) {
    const ls_op_kernel *kernel = &op->kernel;
    uint64_t writes = ls_kernel_table[kernel->kind].writes, given = 0;
    int inputs = kernel->launch_for_each_input ? 1
                 : kernel->first_addend        ? kernel->first_addend
                                               : op->most_inputs;
    REQUIRE(op, inputs <= LS_MOST_KERNEL_INPUTS);
    for (int k = 0; k < inputs + op->output_count; k++) {
        ls_role role = k < inputs ? kernel->inputs[k] : kernel->outputs[k - inputs];
        REQUIRE(op, !(given & LS_ROLE_BIT(role))); /* as one that was left out reads as LS_X */
        REQUIRE(op, k < inputs || writes & LS_ROLE_BIT(role));
        given |= LS_ROLE_BIT(role);
    }
}

static void test_each_row_is_whole(void **state) {
    (void)state;
    const ls_op *op;
    for (int i = 0; (op = ls_op_at(i)); i++) {
        for (int earlier = 0; earlier < i; earlier++)
            REQUIRE(op, strcmp(op->name, ls_op_at(earlier)->name) != 0);
        REQUIRE(op, op->shape && (op->least_inputs >= 1 || op->collective) &&
                        op->output_count <= LS_MOST_OUTPUTS);
        REQUIRE(op, op->kernel.describe || op->expand || op->is_view || op->collective ||
                        op == &ls_op_part);
        if (op->kernel.describe) check_kernel(op);
        for (const ls_attribute *each = op->attributes; each && each->name; each++) {
            REQUIRE(op, each->offset < op->attribute_bytes);
            REQUIRE(op, !op->is_layer || each->type == LS_NUMBER_ATTRIBUTE);
        }
        if (!op->portable) continue;
        REQUIRE(op, op->order != LS_NO_ORDER && !op->onnx != !op->onnx_operator);
        REQUIRE(op, op->gradient || op->is_flat || !op->kernel.describe || op == &ls_op_lengths);
    }
}

static void test_each_kernel_has_a_name_and_an_output(void **state) {
    (void)state;
    for (ls_kernel_kind kind = 0; kind < LS_KERNEL_KINDS; kind++)
        assert_true(ls_kernel_table[kind].name && ls_kernel_table[kind].writes);
}

static void test_the_verifier_finds_each_flaw(void **state) {
    (void)state;
    static const char *const complaints[] = {
        NULL,      "before that exists", "gives [N, 6], and not [N, 7]",
        "no view", "only writer",        "does not exist"};
    for (int flaw = 0; flaw < LS_COUNT(complaints); flaw++) {
        ls_pool pool = {0};
        ls_error err;
        ls_graph graph;
        assert_int_equal(ls_graph_begin(&graph, &pool, &err), 0);
        int x = ls_add_input(&graph, "x", LS_REAL, LS_DIMS(LS_BATCH, 2, 3));
        int square = LS_EMIT(&graph, mul, NULL, x, x),
            flat = LS_EMIT(&graph, flatten, NULL, square);
        ls_add_output(&graph, "y", flaw == 5 ? flat + 1 : flat);
        const int too_early[] = {x, flat};
        if (flaw == 1) graph.nodes[0].inputs = too_early;
        if (flaw == 2) graph.values[flat].dims.at[1]++;
        if (flaw == 3) graph.values[flat].base = x;
        if (flaw == 4) graph.values[flat].writer = 0;
        assert_int_equal(ls_verify(&graph, "a test", &err), flaw ? LOCKSTEP_FAILED : 0);
        if (flaw) assert_non_null(strstr(err.message, complaints[flaw]));
        ls_pool_free(&pool);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_row_is_whole),
        cmocka_unit_test(test_each_kernel_has_a_name_and_an_output),
        cmocka_unit_test(test_the_verifier_finds_each_flaw),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
