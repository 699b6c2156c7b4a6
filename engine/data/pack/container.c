#include "data/pack/container.h"

#include <stdio.h>
#include <string.h>

#include "data/hdf5/choice.h"
#include "data/hdf5/names.h"

int ls_add_member(ls_container *container, ls_member member, ls_error *err) {
    if (container->count == LS_MOST_MEMBERS)
        return LS_REFUSE(err,
                         "%s: holds over %d arrays; stack the samples into one, or give each a "
                         "file of its own",
                         container->path, LS_MOST_MEMBERS);
    LS_TRY(LS_PRINT(member.name, &container->pool, err, "/%.*s", LS_NAME_BYTES - 2, member.name));
    LS_TRY(LS_GROW(container->members, container->count, &container->pool, err));
    container->members[container->count++] = member;
    return 0;
}

void ls_container_close(ls_container *container) {
    if (container->close) container->close(container);
    ls_pool_free(&container->pool);
    *container = (ls_container){0};
}

/* A file that is one sample gets an axis of samples, as it does in HDF5. */
static ls_entry entry_of(const ls_container *container, const ls_member *member, bool one_sample) {
    const ls_array_header *header = &member->header;
    ls_entry entry = {.kind = LS_ARRAY, .bytes = member->bytes};
    ls_array_facts *facts = &entry.facts;
    snprintf(facts->name, sizeof facts->name, "%s", member->name);
    facts->element = header->form.element;
    facts->matlab = container->matlab && !one_sample;
    facts->apart = one_sample ? LS_FILE_EACH : LS_TOGETHER;
    if (one_sample) facts->dims[facts->rank++] = 1;
    if (!header->scalar) facts->dims[facts->rank++] = header->rows;
    for (int axis = 0; axis < header->form.rank && facts->rank < LS_MOST_AXES; axis++)
        facts->dims[facts->rank++] = header->form.dims[axis];
    if (member->fault) entry.kind = LS_ODD;
    if (!facts->rank) entry.kind = LS_SCALAR_DATASET;
    return entry;
}

static const ls_member *member_called(const ls_container *container, const char *name) {
    for (int i = 0; *name && i < container->count; i++)
        if (!strcmp(container->members[i].name + (*name != '/'), name))
            return &container->members[i];
    return NULL;
}

/* A member that cannot be read may be the one that was meant. */
static const ls_member *first_faulty(const ls_container *container) {
    for (int i = 0; i < container->count; i++)
        if (container->members[i].fault) return &container->members[i];
    return NULL;
}

static int choose(ls_members *chosen, const ls_container *container, const ls_listing *list,
                  const char *pointed, const ls_source_request *request) {
    const ls_data_settings *settings = request->settings;
    ls_array_facts inputs = {.rank = 1, .dims = {request->samples}}, labels = {0};
    const ls_guide *guide = &request->model.guide;
    ls_wanted_name names[] = {{settings->inputs, .binds = true}, {settings->labels, .binds = true}};
    if (!settings->inputs) names[0] = (ls_wanted_name){guide->inputs, .insists = guide->insists};
    if (!settings->labels)
        names[1] =
            (ls_wanted_name){guide->labels, .insists = guide->insists && request->wants_labels};
    if (pointed) names[!request->wants_inputs] = (ls_wanted_name){pointed, .binds = true};
    if (request->wants_inputs) LS_TRY(ls_choose_inputs(&inputs, list, names[0]));
    /* Labels that are not wanted still tell which of MATLAB's axes has the samples. */
    bool required = request->wants_labels && (request->model.targets || !request->wants_inputs) &&
                    !inputs.apart;
    int status = ls_choose_labels(&labels, list, names[1], &inputs,
                                  required ? LS_LABELS_REQUIRED : LS_LABELS_OPTIONAL);
    if (!status && labels.guessed && !inputs.apart && first_faulty(container))
        status = ls_refuse_with_list(list, "cannot tell which dataset holds the labels",
                                     "name them with labels=NAME");
    *chosen = (ls_members){member_called(container, inputs.name),
                           status ? NULL : member_called(container, labels.name), labels.guessed};
    return request->wants_labels ? status : 0;
}

int ls_choose_members(ls_members *chosen, ls_container *container, const char *inside,
                      const ls_source_request *request, bool one_sample, ls_error *err) {
    ls_listing list = {container->path, H5I_INVALID_HID, .err = err};
    bool pointed = member_called(container, inside), found = pointed || !*inside;
    for (int i = 0; i < container->count; i++)
        found |= ls_name_belongs_to(container->members[i].name, inside);
    LS_TRY(LS_NEW(list.entries, container->count, &container->pool, err));
    for (int i = 0; i < container->count; i++)
        if (pointed || !found || ls_name_belongs_to(container->members[i].name, inside))
            list.entries[list.count++] = entry_of(container, &container->members[i], one_sample);
    if (!found)
        return ls_refuse_with_list(&list, ls_phrase_of("has nothing named '%s'", inside).text,
                                   "correct the name after the colon");
    int status = choose(chosen, container, &list, pointed ? inside : NULL, request);
    const ls_member *faulty = first_faulty(container);
    if (status && faulty)
        ls_append(err->message, sizeof err->message, ". %s %s", faulty->name, faulty->fault);
    return status;
}
