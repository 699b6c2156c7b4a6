/* serialize.h: a model's graph as JSON, the form in which its file carries it.
 *
 * docs/graphs.md describes the form.
 */
#ifndef LS_IR_SERIALIZE_H
#define LS_IR_SERIALIZE_H

#include "ir/graph.h"

enum { LS_MOST_NODES = 65536 };

/* The graph must not be laid out. */
int ls_graph_to_json(const char **text, const ls_graph *graph, ls_pool *pool, ls_error *err);

typedef int ls_op_finder(const ls_op **op, const char *name, ls_error *err);

/* `graph` must have been begun. Messages do not name the file. */
int ls_graph_from_json(ls_graph *graph, const char *text, ls_op_finder *find_op, ls_error *err);

#endif
