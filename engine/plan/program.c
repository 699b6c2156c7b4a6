#include "plan/program.h"

#include <string.h>

int ls_add_buffer(int *id, ls_program_writer *writer, ls_buffer buffer, ls_error *err) {
    ls_program *program = writer->program;
    do {
        LS_TRY(LS_RESERVE(program->buffers, program->buffer_capacity, program->buffer_count + 1,
                          writer->pool, err));
        *id = program->buffer_count++;
    } while (*id == 0);
    program->buffers[*id] = buffer;
    return 0;
}

static int add_launch(ls_program_writer *writer, ls_launch launch, ls_error *err) {
    ls_program *program = writer->program;
    LS_TRY(LS_RESERVE(program->launches, program->launch_capacity, program->launch_count + 1,
                      writer->pool, err));
    program->launches[program->launch_count++] = launch;
    return 0;
}

int ls_add_kernel(ls_program_writer *writer, ls_kernel_desc desc, ls_arguments arguments,
                  ls_error *err) {
    ls_program *program = writer->program;
    ls_launch launch = writer->next;
    desc.roles = 0;
    for (ls_role role = 0; role < LS_WORKSPACE; role++)
        if (arguments.buffers[role]) desc.roles |= LS_ROLE_BIT(role);
    int status =
        ls_kernel_cache_get(&launch.kernel, writer->kernels, &desc, writer->workspace_limit, err);
    if (status) ls_error_place(err, "layer %s", launch.layer);
    LS_TRY(status);
    const ls_kernel_needs *needs = &launch.kernel->needs;
    if (needs->workspace)
        LS_TRY(ls_add_buffer(&arguments.buffers[LS_WORKSPACE], writer,
                             (ls_buffer){.bytes = needs->workspace}, err));

    for (ls_role role = 0; role < LS_ROLES; role++) {
        if (!arguments.buffers[role]) continue;
        int k = launch.count++;
        launch.roles[k] = (uint8_t)role;
        launch.buffers[k] = arguments.buffers[role];
        if (role == LS_WORKSPACE || !ls_launch_writes(&launch, k) ||
            !ls_scratch_buffer(program, &launch, k))
            continue;
        int64_t *bytes = &program->buffers[launch.buffers[k]].bytes;
        *bytes = ls_max(*bytes,
                        role == LS_REORDERED ? needs->reordered : ls_argument_bytes(&desc, role));
    }
    return add_launch(writer, launch, err);
}

int ls_add_collective(ls_program_writer *writer, ls_collective collective, ls_span span, int buffer,
                      ls_error *err) {
    return add_launch(writer,
                      (ls_launch){.collective = collective,
                                  .span = span,
                                  .layer = writer->next.layer,
                                  .count = 1,
                                  .buffers = {buffer}},
                      err);
}

int ls_program_keep(ls_program *program, ls_pool *pool, ls_error *err) {
    ls_program draft = *program;
    LS_TRY(LS_NEW(program->launches, program->launch_capacity = draft.launch_count, pool, err));
    LS_TRY(LS_NEW(program->buffers, program->buffer_capacity = draft.buffer_count, pool, err));
    memcpy(program->launches, draft.launches, (size_t)draft.launch_count * sizeof *draft.launches);
    memcpy(program->buffers, draft.buffers, (size_t)draft.buffer_count * sizeof *draft.buffers);
    return 0;
}

int64_t ls_program_bytes(const ls_program *program) {
    return program->launch_count * LS_SIZEOF(ls_launch) +
           program->buffer_count * LS_SIZEOF(ls_buffer);
}

int ls_gather_prologue(ls_program *program, ls_pool *pool, ls_error *err) {
    ls_launch *launches = program->launches, *first;
    for (int i = 0; i < program->launch_count; i++)
        program->prologue += launches[i].from_weights;
    LS_TRY(LS_NEW(first, program->prologue, pool, err));
    for (int i = program->launch_count - 1, early = program->prologue, late = i + 1; i >= 0; i--)
        *(launches[i].from_weights ? &first[--early] : &launches[--late]) = launches[i];
    memcpy(launches, first, (size_t)program->prologue * sizeof *first);
    return 0;
}
