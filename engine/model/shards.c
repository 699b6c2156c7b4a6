#include "model/shards.h"

#include <string.h>

static int read_map(json_t **map, ls_tensor_file *index, ls_error *err) {
    if (index->size > LS_LARGEST_HEADER)
        return LS_REFUSE(err, "%s is over %s, which is the limit for an index of shards",
                         index->path, ls_bytes_text(LS_LARGEST_HEADER).text);
    char *text;
    LS_TRY(LS_NEW(text, index->size + 1, &index->pool, err));
    LS_TRY(ls_tensor_file_read(text, index, (ls_span){0, index->size}, err));
    int64_t mark = strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
    json_error_t fault;
    index->header =
        json_loadb(text + mark, (size_t)(index->size - mark), JSON_REJECT_DUPLICATES, &fault);
    if (!index->header)
        return LS_REFUSE(err, "%s is damaged: line %d has %s; copy it again", index->path,
                         fault.line, fault.text);
    *map = json_object_get(index->header, "weight_map");
    if (json_object_size(*map)) return 0;
    return LS_REFUSE(err,
                     "%s has no weight_map, so it is no index of shards; give a .safetensors file, "
                     "or model.safetensors.index.json",
                     index->path);
}

static int find_shard(ls_tensor_file **shard, ls_tensor_file *index, const char *name,
                      ls_error *err) {
    for (*shard = index->shards; *shard < index->shards + index->shard_count; ++*shard)
        if (!strcmp(basename((*shard)->path), name)) return 0;
    if (index->shard_count == LS_MOST_SHARDS)
        return LS_REFUSE(err, "%s lists over %d shards, which is the limit; save fewer",
                         index->path, LS_MOST_SHARDS);
    const char *path;
    LS_TRY(LS_PRINT(path, &index->pool, err, "%.*s%s", (int)(basename(index->path) - index->path),
                    index->path, name));
    index->shard_count++;
    int status = ls_tensor_file_open(*shard, path, err);
    if (status) ls_error_place(err, "%s", index->path);
    index->size += (*shard)->size;
    return status;
}

static int add_tensor(ls_tensor_file *index, const char *name, const char *where, ls_error *err) {
    if (!where || !*where || strchr(where, '/') || ls_ends_with(where, ".json"))
        return LS_REFUSE(err,
                         "%s: the shard of '%.100s' must be a safetensors file beside the index, "
                         "named without a folder",
                         index->path, name);
    ls_tensor_file *shard;
    LS_TRY(find_shard(&shard, index, where, err));
    const ls_stored_tensor *stored = ls_tensor_file_find(shard, name);
    if (!stored)
        return LS_REFUSE(
            err, "%s puts '%.100s' in %s, which lacks it; copy the index and all its shards again",
            index->path, name, shard->path);
    ls_stored_tensor *tensor = &index->tensors[index->tensor_count++];
    *tensor = *stored;
    tensor->shard = shard;
    return 0;
}

/* A tensor that the index leaves out would count as absent, and a last layer would start fresh. */
static int check_listed(const ls_tensor_file *index, const json_t *map, ls_error *err) {
    for (const ls_tensor_file *shard = index->shards; shard < index->shards + index->shard_count;
         shard++)
        for (int i = 0; i < shard->tensor_count; i++)
            if (!json_object_get(map, shard->tensors[i].name))
                return LS_REFUSE(
                    err, "%s does not list '%.100s' of %s; copy the index and all its shards again",
                    index->path, shard->tensors[i].name, shard->path);
    return 0;
}

int ls_open_shards(ls_tensor_file *index, ls_error *err) {
    json_t *map, *where;
    const char *name;
    LS_TRY(read_map(&map, index, err));
    int64_t count = (int64_t)json_object_size(map);
    LS_TRY(LS_NEW(index->tensors, count, &index->pool, err));
    LS_TRY(LS_NEW(index->shards, ls_min(count, LS_MOST_SHARDS), &index->pool, err));
    json_object_foreach(map, name, where) {
        LS_TRY(add_tensor(index, name, json_string_value(where), err));
    }
    return check_listed(index, map, err);
}
