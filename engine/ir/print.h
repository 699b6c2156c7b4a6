/* print.h: a graph as text for people. */
#ifndef LS_IR_PRINT_H
#define LS_IR_PRINT_H

#include <stdio.h>

#include "ir/graph.h"

/* A line for each live node. */
void ls_graph_print(FILE *out, ls_graph *graph);

#endif
