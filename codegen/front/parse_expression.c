/* The grammar of expressions, by precedence climbing. */
#include <string.h>

#include "codegen/front/parser.h"

static const node *parse_above(parser *p, precedence lowest);

static void open_bracket(parser *p, const char *symbol)
{
    parser_expect(p, symbol);
    p->open_brackets++;
}

static void close_bracket(parser *p, const char *symbol)
{
    p->open_brackets--;
    parser_expect(p, symbol);
}

/* A node at the current token, which it consumes. */
static node *take_node(parser *p, node_kind kind, const node *left)
{
    node *made = parser_node(p, kind);
    made->left = left;
    parser_advance(p);
    return made;
}

static const node *parse_item(parser *p)
{
    if (!parser_at(p, "*"))
        return parse_expression(p);
    node *spread = take_node(p, NODE_SPREAD, NULL);
    spread->left = parse_expression(p);
    return spread;
}

static const node *parse_argument(parser *p)
{
    if (!parser_at_name(p))
        return parse_item(p);
    token next = parser_peek(p);
    if (!token_is(&next, "="))
        return parse_item(p);

    node *named = parser_node(p, NODE_NAMED);
    named->text = parser_expect_name(p);
    parser_advance(p);
    named->left = parse_expression(p);
    return named;
}

/* Up to and including `close`. */
static node_list parse_list(parser *p, const node *(*parse_one)(parser *), const char *close)
{
    node_list items = {0};
    while (!parser_at(p, close)) {
        const node *item = parse_one(p);
        PUSH(p->memory, &items, item);
        if (!parser_accept(p, ","))
            break;
    }
    close_bracket(p, close);
    return items;
}

node_list parse_arguments(parser *p)
{
    open_bracket(p, "(");
    return parse_list(p, parse_argument, ")");
}

static const node *parse_parenthesised(parser *p)
{
    node *tuple = parser_node(p, NODE_TUPLE);
    open_bracket(p, "(");
    bool has_comma = false;
    while (!parser_at(p, ")")) {
        const node *item = parse_item(p);
        PUSH(p->memory, &tuple->items, item);
        if (!parser_accept(p, ","))
            break;
        has_comma = true;
    }
    close_bracket(p, ")");
    if (tuple->items.count == 1 && !has_comma && tuple->items.items[0]->kind != NODE_SPREAD)
        return tuple->items.items[0];
    return tuple;
}

static const node *parse_struct(parser *p)
{
    parser_advance(p);
    node *made = parser_node(p, NODE_STRUCT);
    made->text = parser_expect_name(p);
    parser_expect(p, "{");
    while (!parser_at(p, "}")) {
        node *field = parser_node(p, NODE_NAMED);
        field->text = parser_expect_name(p);
        parser_expect(p, ":");
        field->left = parse_postfix(p);
        PUSH(p->memory, &made->items, field);
        if (!parser_accept(p, ",") && !parser_accept(p, ";") && !p->current.after_newline)
            break;
    }
    parser_expect(p, "}");
    return made;
}

static bool takes_type_arguments(const char *name)
{
    static const char *const names[] = {"vec", "mat", "quat", "transform", "array", "Tile"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(names[i], name) == 0)
            return true;
    }
    return false;
}

static void parse_type_arguments(parser *p, node *generic)
{
    generic->kind = NODE_GENERIC;
    do {
        parser_advance(p);
        const node *item = parse_above(p, PRECEDENCE_SUM);
        PUSH(p->memory, &generic->items, item);
    } while (parser_at(p, ","));

    /* The lexer joins the closing `>` with a `>` or `=` after it. */
    if (p->current.kind == TOKEN_SYMBOL && p->current.text[0] == '>' && p->current.text[1])
        p->current.text++;
    else
        parser_expect(p, ">");
}

static const node *parse_name(parser *p)
{
    bool is_builtin = parser_accept(p, ":");
    if (is_builtin)
        parser_expect(p, ":");
    node *name = parser_node(p, NODE_NAME);
    name->is_builtin = is_builtin;
    name->is_quoted = p->current.kind == TOKEN_QUOTED;
    name->text = parser_expect_name(p);
    if (!name->is_quoted && parser_at(p, "<") && !p->current.after_space &&
        takes_type_arguments(name->text))
        parse_type_arguments(p, name);
    name_uses *uses = name->loc.in_python ? NULL : parser_uses_of(p, name);
    if (uses)
        uses->reads++;
    return name;
}

static const node *parse_literal(parser *p, node_kind kind)
{
    token literal = p->current;
    node *made = take_node(p, kind, NULL);
    made->integer = kind == NODE_BOOL ? token_is(&literal, "true") : literal.integer;
    made->real = literal.real;
    made->text = literal.text;
    return made;
}

static const node *parse_primary(parser *p)
{
    if (p->current.kind == TOKEN_INTEGER)
        return parse_literal(p, NODE_INTEGER);
    if (p->current.kind == TOKEN_REAL)
        return parse_literal(p, NODE_REAL);
    if (p->current.kind == TOKEN_STRING)
        return parse_literal(p, NODE_STRING);
    if (parser_at(p, "true") || parser_at(p, "false"))
        return parse_literal(p, NODE_BOOL);
    if (parser_at(p, "("))
        return parse_parenthesised(p);
    if (parser_at(p, "struct"))
        return parse_struct(p);
    if (parser_at_name(p) || parser_at(p, ":"))
        return parse_name(p);
    parser_expected(p, "a value");
}

static const node *parse_slice_bound(parser *p)
{
    if (parser_at(p, ":") || parser_at(p, ",") || parser_at(p, "]"))
        return NULL;
    return parse_expression(p);
}

static const node *parse_subscript(parser *p)
{
    const node *start = parser_at(p, ":") ? NULL : parse_item(p);
    if (!parser_at(p, ":") || (start && start->kind == NODE_SPREAD))
        return start;
    node *slice = take_node(p, NODE_SLICE, start);
    slice->right = parse_slice_bound(p);
    if (parser_accept(p, ":"))
        slice->condition = parse_slice_bound(p);
    return slice;
}

static const node *parse_index(parser *p, const node *base)
{
    node *index = parser_node(p, NODE_INDEX);
    index->left = base;
    open_bracket(p, "[");
    if (!parser_at(p, ",") && !parser_at(p, "]")) {
        index->items = parse_list(p, parse_subscript, "]");
        return index;
    }
    index->kind = NODE_ARRAY_TYPE;
    index->integer = 1;
    while (parser_accept(p, ","))
        index->integer++;
    close_bracket(p, "]");
    return index;
}

static const node *parse_call(parser *p, const node *callee)
{
    node *call = parser_node(p, NODE_CALL);
    call->loc = callee->loc;
    call->left = callee;
    call->items = parse_arguments(p);
    for (uint32_t i = 0; i < call->items.count; i++) {
        const node *argument = call->items.items[i];
        name_uses *uses =
            parser_uses_of(p, argument->kind == NODE_NAMED ? argument->left : argument);
        if (uses)
            PUSH(p->memory, &uses->callees, callee);
    }
    return call;
}

static const node *parse_field(parser *p, const node *base)
{
    parser_advance(p);
    if (p->current.kind != TOKEN_WORD && p->current.kind != TOKEN_QUOTED)
        parser_expected(p, "a field's name");
    const char *name = p->current.text;
    node *field = take_node(p, NODE_FIELD, base);
    field->text = name;
    return field;
}

const node *parse_postfix(parser *p)
{
    uint32_t depth = p->depth;
    parser_descend(p);
    const node *result = parse_primary(p);
    while (parser_on_same_line(p)) {
        if (parser_at(p, "("))
            result = parse_call(p, result);
        else if (parser_at(p, "["))
            result = parse_index(p, result);
        else if (parser_at(p, "."))
            result = parse_field(p, result);
        else
            break;
        parser_descend(p);
    }
    p->depth = depth;
    return result;
}

/* OPERATOR_COUNT if the current token is none. */
static operator_id current_operator(const parser *p, bool unary)
{
    if (p->current.kind != TOKEN_SYMBOL)
        return OPERATOR_COUNT;
    operator_id op = 0;
    for (; op < OPERATOR_COUNT; op++) {
        const operator_info *info = &syntax_operators[op];
        if ((info->precedence == PRECEDENCE_UNARY) == unary && parser_at(p, info->symbol))
            break;
    }
    return op;
}

/* An operand one level down, which counts as nesting. */
static const node *parse_nested(parser *p, precedence lowest)
{
    parser_descend(p);
    const node *operand = parse_above(p, lowest);
    parser_ascend(p);
    return operand;
}

static const node *parse_prefix(parser *p)
{
    if (parser_at(p, "not") || parser_at(p, "!")) {
        precedence binds = parser_at(p, "!") ? PRECEDENCE_UNARY : PRECEDENCE_NOT;
        node *negation = take_node(p, NODE_NOT, NULL);
        negation->left = parse_nested(p, binds);
        return negation;
    }
    operator_id op = current_operator(p, true);
    if (op == OPERATOR_COUNT)
        return parse_postfix(p);
    node *unary = take_node(p, NODE_OPERATOR, NULL);
    unary->op = op;
    unary->left = parse_nested(p, PRECEDENCE_UNARY);
    return unary;
}

static bool is_comparison(operator_id op)
{
    return op != OPERATOR_COUNT && syntax_operators[op].precedence == PRECEDENCE_COMPARISON;
}

static const node *parse_comparisons(parser *p, const node *first)
{
    node *chain = parser_node(p, NODE_COMPARISON);
    chain->left = first;
    for (operator_id op = current_operator(p, false); is_comparison(op) && parser_on_same_line(p);
         op = current_operator(p, false)) {
        node *link = take_node(p, NODE_OPERATOR, NULL);
        link->op = op;
        link->right = parse_above(p, PRECEDENCE_RANGE);
        PUSH(p->memory, &chain->items, link);
    }
    return chain;
}

static const node *parse_conditional(parser *p, const node *chosen)
{
    node *conditional = take_node(p, NODE_CONDITIONAL, chosen);
    conditional->condition = parse_above(p, PRECEDENCE_OR);
    parser_expect(p, "else");
    conditional->right = parse_nested(p, PRECEDENCE_CONDITIONAL);
    return conditional;
}

static const node *parse_operator(parser *p, const node *left, operator_id op)
{
    node *binary = take_node(p, NODE_OPERATOR, left);
    binary->op = op;
    binary->right = op == OPERATOR_POW ? parse_nested(p, PRECEDENCE_UNARY)
                                       : parse_above(p, syntax_operators[op].precedence + 1);
    return binary;
}

/* Extends `left` by one operator that binds no looser than `lowest`; NULL if there is none. */
static const node *parse_infix(parser *p, const node *left, precedence lowest)
{
    static const struct {
        const char *spelling;
        node_kind kind;
        precedence precedence;
    } forms[] = {{"or", NODE_OR, PRECEDENCE_OR},         {"||", NODE_OR, PRECEDENCE_OR},
                 {"and", NODE_AND, PRECEDENCE_AND},      {"&&", NODE_AND, PRECEDENCE_AND},
                 {"is", NODE_IS, PRECEDENCE_COMPARISON}, {"..", NODE_RANGE, PRECEDENCE_RANGE}};

    operator_id op = current_operator(p, false);
    if (op != OPERATOR_COUNT && syntax_operators[op].precedence >= lowest)
        return is_comparison(op) ? parse_comparisons(p, left) : parse_operator(p, left, op);
    if (lowest == PRECEDENCE_CONDITIONAL && parser_at(p, "if"))
        return parse_conditional(p, left);
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (forms[i].precedence >= lowest && parser_at(p, forms[i].spelling)) {
            node *binary = take_node(p, forms[i].kind, left);
            binary->right = parse_above(p, forms[i].precedence + 1);
            return binary;
        }
    }
    return NULL;
}

static const node *parse_above(parser *p, precedence lowest)
{
    const node *result = parse_prefix(p);
    while (parser_on_same_line(p)) {
        const node *longer = parse_infix(p, result, lowest);
        if (!longer)
            break;
        result = longer;
    }
    return result;
}

const node *parse_expression(parser *p)
{
    return parse_above(p, PRECEDENCE_CONDITIONAL);
}

const node *parse_expressions(parser *p)
{
    const node *first = parse_item(p);
    if (!parser_at(p, ",") && first->kind != NODE_SPREAD)
        return first;

    node *tuple = parser_node(p, NODE_TUPLE);
    tuple->loc = first->loc;
    PUSH(p->memory, &tuple->items, first);
    while (parser_accept(p, ",") && !parser_at(p, "=")) {
        const node *item = parse_item(p);
        PUSH(p->memory, &tuple->items, item);
    }
    return tuple;
}
