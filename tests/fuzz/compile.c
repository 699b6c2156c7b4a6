/* compile.c: takes a graph as JSON through every pass. */
#include "fuzz.h"
#include "ir/serialize.h"
#include "ops/ops.h"
#include "plan/plan.h"

/* The data is made to fit the graph. */
static int build(ls_network *network, const ls_settings *settings, ls_pool *pool, ls_error *err) {
    ls_graph graph;
    LS_TRY(ls_graph_begin(&graph, pool, err));
    LS_TRY(ls_graph_from_json(&graph, settings->model.graph.text, ls_find_op, err));
    const ls_value *input = &graph.values[graph.inputs->value];
    ls_dims x = input->dims;
    ls_sample_form form = {{1, x.rank > 3 ? x.at[2] : 1, x.rank > 2 ? ls_last_size(x) : 1, x.at[1]},
                           (int)ls_min(x.rank - 2, 2),
                           .stored = LS_F32};
    if (input->type == LS_INTEGER) form = (ls_sample_form){{1, 1, x.at[1], 1}, 1, .stored = LS_I32};
    int64_t outputs = ls_max(1, ls_last_size(graph.values[graph.outputs->value].dims));
    return ls_network_build(network, &settings->model, &form, outputs, pool, err);
}

int fuzz_compile(const char *text, size_t size, ls_pool *pool, ls_error *err) {
    ls_settings settings;
    ls_network network;
    LS_TRY(ls_settings_read(&settings, "{batch_size: 3, precision: fp32}", "",
                            (lockstep_strings){0}, pool, err));
    LS_TRY(LS_PRINT(settings.model.graph.text, pool, err, "%.*s", (int)size, size ? text : ""));
    settings.model.graph.path = "input";
    LS_TRY(build(&network, &settings, pool, err));

    ls_device_facts facts = {0};
    ls_kernel_cache kernels = {&ls_reference_backend, .facts = &facts};
    ls_source source = {.form = network.input, .used = true};
    ls_problem problem = {&settings,    &network,           source, source, .ranks = 1,
                          .threads = 1, .kernels = &kernels};
    ls_choices choices = {.micro_batch = 2,
                          .norm_group = 2,
                          .recompute = (int)(size % 4),
                          .threads = 1,
                          .hoist = size % 3};
    int64_t bytes[LS_SIDES];
    int status =
        kernels.backend->open(&kernels.device, &facts, &(ls_device_request){.threads = 1}, err);
    if (!status) status = ls_plan_weigh(bytes, &problem, &choices, err);
    ls_kernel_cache_free(&kernels);
    kernels.backend->close(kernels.device);
    return status;
}
