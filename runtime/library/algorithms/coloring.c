/* Graph colouring. It is serial by nature and runs once per model, so the host does it. */
#include <math.h>
#include <string.h>

#include "runtime/memory/array.h"
#include "support/abi.h"
#include "support/arena.h"

enum {
    NO_NODE = -1,
    IDLE_MOVES_PER_COLOR = 4 /* moves that even nothing out, before balancing gives up */
};

typedef struct {
    arena memory;
    aj_array *edge_array;
    aj_array *color_array;

    int32_t nodes;
    size_t *starts; /* node v's neighbours are neighbours[starts[v]:starts[v + 1]] */
    int32_t *neighbours;
    int32_t *colors;
    int32_t color_count;

    aj_coloring algorithm;
    double target_ratio;
    int64_t moves_left;
    double ratio;
} graph;

#define LIST_OF(g, item, count) NEW_ARRAY(&(g)->memory, item, (size_t)(count))

static int32_t *read_integers(graph *g, aj_array *array, uint32_t ndim, const char *name)
{
    const layout *where = &array->layout;
    if (array->type->kind != TYPE_SCALAR || array->type->scalar != IR_I32 || where->ndim != ndim ||
        (ndim == 2 && where->view.shape[1] != 2) || where->count > INT32_MAX)
        raise_error(AJ_ERR_TYPE, "%s, not one of %s with shape %s", name, array->type->name,
                    spell_shape(where->view.shape, where->ndim).text);
    int32_t *integers = LIST_OF(g, int32_t, where->count);
    or_raise(aj_array_read(array, integers, layout_bytes(where)));
    return integers;
}

/* An edge from a node to itself is left out. */
static void read_graph(graph *g)
{
    const int32_t *ends =
        read_integers(g, g->edge_array, 2, "the edges are an (n, 2) array of i32");
    g->colors = read_integers(g, g->color_array, 1, "the colours are a 1D array of i32");
    g->nodes = (int32_t)g->color_array->layout.count;
    size_t count = (size_t)g->edge_array->layout.count;

    g->starts = LIST_OF(g, size_t, (size_t)g->nodes + 2);
    for (size_t i = 0; i < count; i++) {
        if (ends[i] < 0 || ends[i] >= g->nodes)
            raise_error(AJ_ERR_ARGUMENT, "edge %zu has the node %d, but there are %d nodes", i / 2,
                        ends[i], g->nodes);
        g->starts[(size_t)ends[i] + 2] += ends[i] != ends[i ^ 1];
    }
    for (size_t v = 0; v < (size_t)g->nodes; v++)
        g->starts[v + 2] += g->starts[v + 1];
    g->neighbours = LIST_OF(g, int32_t, count);
    for (size_t i = 0; i < count; i++) {
        if (ends[i] != ends[i ^ 1])
            g->neighbours[g->starts[ends[i] + 1]++] = ends[i ^ 1];
    }
}

static aj_status run(graph *g, void (*work)(void *))
{
    aj_status status = attempt(work, g);
    if (status == AJ_OK)
        status = aj_array_write(g->color_array, g->colors, (size_t)g->nodes * sizeof *g->colors);
    arena_free(&g->memory);
    return status;
}

/* ------------------------------------------------------------------------------------ assigning */

/* A stack of nodes for each priority. A node whose priority grows is pushed again. */
typedef struct {
    size_t *tops; /* positions in the lists below, from 1 */
    size_t *below;
    int32_t *nodes;
    size_t used;
    size_t highest;
} bucket_queue;

static void push(bucket_queue *queue, int32_t node, size_t priority)
{
    size_t position = ++queue->used;
    queue->nodes[position] = node;
    queue->below[position] = queue->tops[priority];
    queue->tops[priority] = position;
    queue->highest = priority > queue->highest ? priority : queue->highest;
}

static int32_t pop(bucket_queue *queue)
{
    while (queue->highest && !queue->tops[queue->highest])
        queue->highest--;
    size_t position = queue->tops[queue->highest];
    queue->tops[queue->highest] = queue->below[position];
    return position ? queue->nodes[position] : NO_NODE;
}

/* Each node in turn takes the lowest colour that its neighbours leave. The next is the one with the
 * most neighbours, or in maximum cardinality search the most coloured ones. */
static void assign(void *context)
{
    graph *g = context;
    read_graph(g);
    size_t links = g->starts[g->nodes];
    size_t pushes = links + (size_t)g->nodes + 1;
    bucket_queue queue = {LIST_OF(g, size_t, links + 1), LIST_OF(g, size_t, pushes),
                          LIST_OF(g, int32_t, pushes), 0, 0};
    bool by_degree = g->algorithm == AJ_COLORING_GREEDY;
    for (int32_t v = g->nodes; v-- > 0;) {
        g->colors[v] = NO_NODE;
        push(&queue, v, by_degree ? g->starts[v + 1] - g->starts[v] : 0);
    }

    size_t *colored_neighbours = LIST_OF(g, size_t, g->nodes);
    int32_t *barred_for = LIST_OF(g, int32_t, (size_t)g->nodes + 1); /* a node's number, from 1 */
    for (int32_t v = pop(&queue); v != NO_NODE; v = pop(&queue)) {
        if (g->colors[v] != NO_NODE)
            continue;
        for (size_t link = g->starts[v]; link < g->starts[v + 1]; link++) {
            int32_t other = g->neighbours[link];
            if (g->colors[other] != NO_NODE)
                barred_for[g->colors[other]] = v + 1;
            else if (!by_degree)
                push(&queue, other, ++colored_neighbours[other]);
        }
        int32_t color = 0;
        while (barred_for[color] == v + 1)
            color++;
        g->colors[v] = color;
        g->color_count = color < g->color_count ? g->color_count : color + 1;
    }
}

aj_status aj_coloring_assign(aj_array *edges, aj_array *colors, aj_coloring algorithm,
                             int32_t *color_count)
{
    REQUIRE(edges);
    REQUIRE(colors);
    REQUIRE(color_count);
    if (algorithm != AJ_COLORING_MCS && algorithm != AJ_COLORING_GREEDY)
        return fail(AJ_ERR_ARGUMENT, "%d is not a colouring algorithm", (int)algorithm);
    graph g = {.edge_array = edges, .color_array = colors, .algorithm = algorithm};
    TRY(run(&g, assign));
    *color_count = g.color_count;
    return AJ_OK;
}

/* ------------------------------------------------------------------------------------ balancing */

typedef struct {
    graph *g;
    int32_t *sizes;
    int32_t *cursors; /* for each colour, where the search for its next node starts */
    bool *exhausted;  /* by pair of colours: no node could go from the first to the second */
} balancer;

static int32_t smallest_color(const balancer *b)
{
    int32_t smallest = 0;
    for (int32_t color = 1; color < b->g->color_count; color++)
        smallest = b->sizes[color] < b->sizes[smallest] ? color : smallest;
    return smallest;
}

static double size_ratio(const balancer *b)
{
    int32_t largest = 0;
    for (int32_t color = 0; color < b->g->color_count; color++)
        largest = b->sizes[color] > largest ? b->sizes[color] : largest;
    int32_t smallest = largest ? b->sizes[smallest_color(b)] : 0;
    if (smallest)
        return (double)largest / smallest;
    return largest ? (double)INFINITY : 1;
}

static int32_t find_movable(const balancer *b, int32_t from, int32_t to)
{
    const graph *g = b->g;
    for (int32_t tried = 0; tried < g->nodes; tried++) {
        int32_t v = (int32_t)(((int64_t)b->cursors[to] + tried) % g->nodes);
        bool is_free = g->colors[v] == from;
        for (size_t link = g->starts[v]; is_free && link < g->starts[v + 1]; link++)
            is_free = g->colors[g->neighbours[link]] != to;
        if (is_free)
            return b->cursors[to] = v;
    }
    return NO_NODE;
}

/* A node for the colour `to`, from the largest other that has one. */
static int32_t find_donation(const balancer *b, int32_t to)
{
    bool *exhausted = b->exhausted + (size_t)to * (size_t)b->g->color_count;
    for (;;) {
        int32_t from = to;
        for (int32_t color = 0; color < b->g->color_count; color++)
            from = !exhausted[color] && b->sizes[color] > b->sizes[from] ? color : from;
        int32_t node = from == to ? NO_NODE : find_movable(b, from, to);
        if (node != NO_NODE || from == to)
            return node;
        exhausted[from] = true;
    }
}

/* A move between colours of nearly one size gains nothing itself, but may make way for one that
 * does. Those after the last gain are undone. */
static void balance(void *context)
{
    graph *g = context;
    read_graph(g);
    size_t pairs = (size_t)g->color_count * (size_t)g->color_count;
    balancer b = {g, LIST_OF(g, int32_t, g->color_count), LIST_OF(g, int32_t, g->color_count),
                  LIST_OF(g, bool, pairs)};
    for (int32_t v = 0; v < g->nodes; v++) {
        if (g->colors[v] < 0 || g->colors[v] >= g->color_count)
            raise_error(AJ_ERR_ARGUMENT, "node %d has the colour %d, but there are %d colours", v,
                        g->colors[v], g->color_count);
        b.sizes[g->colors[v]]++;
    }

    LIST(int32_t) idle_moves = {0}; /* a node, then its colour before */
    g->ratio = size_ratio(&b);
    while (g->ratio > g->target_ratio && g->moves_left &&
           idle_moves.count / 2 < IDLE_MOVES_PER_COLOR * (size_t)g->color_count) {
        int32_t to = smallest_color(&b);
        int32_t node = find_donation(&b, to);
        if (node == NO_NODE) {
            memset(b.exhausted, 0, pairs);
            node = find_donation(&b, to);
        }
        if (node == NO_NODE)
            break;
        int32_t from = g->colors[node];
        PUSH(&g->memory, &idle_moves, node);
        PUSH(&g->memory, &idle_moves, from);
        g->colors[node] = to;
        g->moves_left--;
        if (--b.sizes[from] >= ++b.sizes[to]) {
            idle_moves.count = 0;
            g->ratio = size_ratio(&b);
        }
    }
    for (; idle_moves.count; idle_moves.count -= 2)
        g->colors[idle_moves.items[idle_moves.count - 2]] = idle_moves.items[idle_moves.count - 1];
}

aj_status aj_coloring_balance(aj_array *edges, aj_array *colors, int32_t color_count,
                              double target_ratio, int64_t *moves, double *ratio)
{
    REQUIRE(edges);
    REQUIRE(colors);
    REQUIRE(moves);
    REQUIRE(ratio);
    if (color_count < 0 || *moves < 0 || isnan(target_ratio))
        return fail(AJ_ERR_ARGUMENT, "balancing needs a ratio, and counts that are not negative");
    graph g = {.edge_array = edges,
               .color_array = colors,
               .color_count = color_count,
               .target_ratio = target_ratio,
               .moves_left = *moves};
    TRY(run(&g, balance));
    *moves = g.moves_left;
    *ratio = g.ratio;
    return AJ_OK;
}
