#include "data/hdf5/samples.h"

#include <stdio.h>
#include <string.h>

#include "data/hdf5/members.h"
#include "data/hdf5/storage.h"

typedef struct {
    ls_listing *list;
    const char *labels;
    int64_t elements;
} inquiry;

static const char *const usual_labels[] = {"label", "labels", "y", "target", "class", NULL};

static bool names_label(const inquiry *self, const ls_entry *entry) {
    const ls_array_facts *facts = &entry->facts;
    const char *name = ls_array_base_name(facts);
    if (self->labels && !strcmp(name, self->labels)) return true;
    for (const char *const *usual = usual_labels; *usual; usual++)
        if (!strcmp(name, *usual)) return true;
    return false;
}

static const ls_entry *largest_array(const ls_listing *list) {
    const ls_entry *largest = NULL;
    for (const ls_entry *entry = list->entries; entry < list->entries + list->count; entry++)
        if (entry->kind == LS_ARRAY && (!largest || entry->bytes > largest->bytes)) largest = entry;
    return largest;
}

static int add_attribute(ls_listing *list, const char *object, const char *name) {
    ls_entry entry = {.facts.attribute_at = (int)strlen(object)};
    if (H5Aexists_by_name(list->file, object, name, H5P_DEFAULT) <= 0 ||
        snprintf(entry.facts.name, LS_NAME_BYTES, "%s@%s", object, name) >= LS_NAME_BYTES)
        return 0;
    ls_h5_scope scope = {0};
    hid_t attribute =
        ls_h5_keep(&scope, H5Aopen_by_name(list->file, object, name, H5P_DEFAULT, H5P_DEFAULT));
    if (attribute < 0)
        return ls_h5_refuse_unopened(list->path, entry.facts.name, ls_h5_reason().text, list->err);
    ls_describe_holder(&entry, attribute);
    ls_h5_release(&scope);
    LS_TRY(LS_GROW(list->entries, list->count, &list->pool, list->err));
    list->entries[list->count++] = entry;
    return 0;
}

static int add_label_attributes(const inquiry *self, const char *object) {
    if (self->labels) LS_TRY(add_attribute(self->list, object, self->labels));
    for (const char *const *usual = usual_labels; *usual; usual++)
        if (!self->labels || strcmp(self->labels, *usual) != 0)
            LS_TRY(add_attribute(self->list, object, *usual));
    return 0;
}

/* `numbered` says that the entries are of one of several places with numbers in their names. */
static bool is_one_sample(const inquiry *self, bool numbered) {
    const ls_listing *list = self->list;
    const ls_entry *inputs = largest_array(list);
    if (!inputs || !inputs->bytes || !ls_is_number(inputs->facts.element)) return false;
    int64_t elements = ls_array_elements(&inputs->facts), rows = inputs->facts.dims[0];
    bool lone_label = false, lone_dataset = false, nameless_labels = false;
    for (const ls_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        const ls_array_facts *facts = &entry->facts;
        if (entry == inputs || entry->kind == LS_ODD || entry->is_scale) continue;
        bool named = names_label(self, entry), listed = ls_array_elements(facts) == rows;
        bool for_rows = facts->rank && !facts->attribute_at && (rows > 1 || !numbered);
        if (for_rows && named && (listed || facts->dims[0] == rows)) return false;
        nameless_labels |= for_rows && listed;
        lone_label |= named && ls_array_elements(facts) == 1;
        lone_dataset |= named && entry->kind == LS_SCALAR_DATASET && !facts->attribute_at;
    }
    if (nameless_labels && !lone_dataset) return false;
    if (self->elements && elements / rows == self->elements && !numbered) return false;
    return lone_label || numbered || (self->elements && elements == self->elements);
}

/* `member` is the place of the first sample's name within the entries' names. */
static int add_axis(ls_listing *list, ls_apart apart, const ls_members *members, int member) {
    for (ls_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        ls_array_facts *facts = &entry->facts;
        if (members) {
            int length = (int)strlen(members->names[0]);
            char *name = facts->name + member;
            memmove(name + 1, name + length, strlen(name + length) + 1);
            *name = '*';
            facts->member_at = member;
            facts->member_bytes = ls_members_bytes(members);
            if (facts->attribute_at) facts->attribute_at -= length - 1;
        }
        if (facts->rank == LS_MOST_AXES || ls_is_ragged(facts->element)) entry->kind = LS_ODD;
        if (entry->kind == LS_ODD) continue;
        memmove(facts->dims + 1, facts->dims, (size_t)facts->rank++ * sizeof *facts->dims);
        facts->dims[0] = members ? members->count : 1;
        facts->apart = apart;
        entry->kind = LS_ARRAY;
    }
    list->apart = apart;
    return 0;
}

static bool are_numbered(const ls_members *members) {
    for (int64_t i = 0; i < members->count; i++) {
        if (!strpbrk(members->names[i], "0123456789")) return false;
        ls_spill_jump();
    }
    return true;
}

static int count_direct_datasets(const ls_listing *list) {
    int count = 0;
    for (int i = 0; i < list->count; i++)
        count += !strchr(list->entries[i].facts.name + strlen(list->group), '/');
    return count;
}

/* Lists the first member alone, with the labels that are attributes. */
static int list_first(const inquiry *self, const ls_members *members, ls_apart apart) {
    ls_listing *list = self->list;
    ls_entry first;
    ls_entry_kind kind = ls_look_up(&first, list, members->names[0], list->err);
    if (kind == LS_UNREADABLE) return LOCKSTEP_BAD_INPUT;
    if (apart == LS_GROUP_EACH) {
        LS_TRY(ls_listing_enter(list, first.facts.name));
        const ls_entry *inputs = largest_array(list);
        if (inputs) LS_TRY(add_label_attributes(self, inputs->facts.name));
    } else {
        LS_TRY(LS_NEW(list->entries, 1, &list->pool, list->err));
        list->entries[0] = first;
        list->count = 1;
        list->obstacle.status = 0;
    }
    return add_label_attributes(self, first.facts.name);
}

static int try_members(const inquiry *self, const ls_members *members, ls_apart apart) {
    ls_listing *list = self->list, before = *list;
    bool numbered = are_numbered(members);
    if (members->count < 2 || (apart == LS_DATASET_EACH && !numbered) ||
        (apart == LS_GROUP_EACH && members->count <= count_direct_datasets(list)))
        return 0;
    LS_TRY(list_first(self, members, apart));
    if (!list->obstacle.status && is_one_sample(self, numbered && apart == LS_GROUP_EACH))
        return add_axis(list, apart, members, (int)strlen(before.group));
    before.pool = list->pool;
    *list = before;
    return 0;
}

static int try_each(const inquiry *self, ls_apart apart) {
    const ls_listing *list = self->list;
    ls_members members = {0};
    int status = ls_members_list(&members, list->file, list->group,
                                 apart == LS_GROUP_EACH ? H5O_TYPE_GROUP : H5O_TYPE_DATASET, -1,
                                 list->path, list->err);
    if (!status) status = try_members(self, &members, apart);
    ls_members_close(&members);
    return status;
}

int ls_gather_samples(ls_listing *list, const char *labels, int64_t elements) {
    inquiry self = {list, labels, elements};
    if (!list->inputs_are_named) LS_TRY(try_each(&self, LS_GROUP_EACH));
    if (!list->inputs_are_named && !list->apart) LS_TRY(try_each(&self, LS_DATASET_EACH));
    const ls_entry *inputs = largest_array(list);
    if (list->apart || !inputs ||
        H5Aexists_by_name(list->file, inputs->facts.name, "MATLAB_class", H5P_DEFAULT) > 0)
        return 0;
    int datasets = list->count;
    LS_TRY(add_label_attributes(&self, inputs->facts.name));
    LS_TRY(add_label_attributes(&self, list->group));
    if (is_one_sample(&self, false)) return add_axis(list, LS_FILE_EACH, NULL, 0);
    list->count = datasets;
    return 0;
}

static int examine_sample(ls_array_facts *facts, const ls_listing *list, const ls_search *search,
                          const ls_members *members, int64_t row, bool labels) {
    char name[2 * LS_NAME_BYTES];
    ls_h5_scope scope = {0};
    ls_entry entry = {0};
    ls_array_facts *its = &entry.facts;
    hid_t holder = ls_member_open(name, &scope, list->file, members, facts, row);
    if (holder < 0) return ls_h5_refuse_unopened(list->path, name, ls_h5_reason().text, list->err);
    bool usable = ls_describe_holder(&entry, holder) != LS_ODD;
    ls_h5_release(&scope);
    ls_row_form form = {.element = its->element, .rank = its->rank};
    ls_row_form first = ls_array_stored_form(facts);
    memcpy(form.dims, its->dims, sizeof form.dims);
    if (!usable || !ls_same_row_form(&form, &first))
        return LS_REFUSE(list->err, "%s: %s is %s, but the first sample's is %s; make them alike",
                         list->path, name, ls_row_text(&form).text, ls_row_text(&first).text);
    if (facts->attribute_at) return 0;
    snprintf(its->name, LS_NAME_BYTES, "%.*s", LS_NAME_BYTES - 1, name);
    LS_TRY(ls_examine_storage(its, list->file, list->path, search, labels, list->err));
    if (!row) facts->layout = its->layout;
    if (!row) memcpy(&facts->packing, &its->packing, sizeof its->packing);
    if (ls_packing_digest(&facts->packing) == ls_packing_digest(&its->packing)) return 0;
    return LS_REFUSE(list->err,
                     "%s: %s has another scale_factor, add_offset or fill value than the first "
                     "sample; store them alike",
                     list->path, name);
}

int ls_examine_samples(ls_array_facts *facts, const ls_listing *list, const ls_search *search,
                       bool labels) {
    ls_members members = {0};
    int status = ls_members_open(&members, list->file, facts, list->path, list->err);
    for (int64_t row = 0; row < facts->dims[0] && !status; row++) {
        status = examine_sample(facts, list, search, &members, row, labels);
        if (search->comm) ls_comm_pulse(search->comm);
    }
    ls_members_close(&members);
    return status;
}
