/* The grammar of statements. */
#include <string.h>

#include "codegen/front/habits.h"
#include "codegen/front/parser.h"

static node *start_statement(parser *p, node_kind kind)
{
    node *statement = parser_node(p, kind);
    parser_advance(p);
    return statement;
}

static bool at_statement_end(const parser *p)
{
    return p->current.after_newline || parser_at(p, ";") || parser_at(p, "}");
}

static void note_assignment(parser *p, const node *target)
{
    if (target->kind == NODE_TUPLE) {
        for (uint32_t i = 0; i < target->items.count; i++)
            note_assignment(p, target->items.items[i]);
        return;
    }
    if (target->kind != NODE_NAME && target->kind != NODE_INDEX && target->kind != NODE_FIELD)
        raise_at(AJ_ERR_SOURCE, &target->loc,
                 "only a variable, an element or a field can be assigned");
    name_uses *uses = parser_uses_of(p, target);
    if (uses) {
        uses->assignments++;
        uses->replacements += target->kind != NODE_INDEX;
    }
}

/* The names that a declaration or loop binds: a name, or a tuple of them at any depth. */
static const node *parse_names(parser *p)
{
    node *tuple = parser_node(p, NODE_TUPLE);
    parser_descend(p);
    bool has_comma = false;
    do {
        const node *item = NULL;
        if (parser_accept(p, "(")) {
            item = parse_names(p);
            parser_expect(p, ")");
        } else {
            node *name = parser_node(p, NODE_NAME);
            name->is_quoted = p->current.kind == TOKEN_QUOTED;
            name->text = parser_expect_name(p);
            item = name;
        }
        PUSH(p->memory, &tuple->items, item);
        if (!parser_accept(p, ","))
            break;
        has_comma = true;
    } while (parser_at_name(p) || parser_at(p, "("));
    parser_ascend(p);
    return has_comma ? tuple : tuple->items.items[0];
}

static const node *parse_variable(parser *p, node_kind kind)
{
    node *statement = start_statement(p, kind);
    statement->left = parse_names(p);
    note_assignment(p, statement->left);
    if (parser_accept(p, ":"))
        statement->condition = parse_postfix(p);
    if (kind == NODE_LET || !statement->condition || parser_at(p, "=")) {
        parser_expect(p, "=");
        statement->right = parse_expressions(p);
    }
    return statement;
}

static const node *parse_if(parser *p, bool is_static)
{
    node *statement = start_statement(p, NODE_IF);
    statement->is_static = is_static;
    statement->condition = parse_expression(p);
    statement->left = parse_block(p);
    if (!parser_accept(p, "else"))
        return statement;
    if (parser_at(p, "{")) {
        statement->right = parse_block(p);
        return statement;
    }

    bool next_is_static = parser_accept(p, "static") || is_static;
    if (!parser_at(p, "if"))
        parser_expected(p, "'{' or 'if'");
    node *block = parser_node(p, NODE_BLOCK);
    parser_descend(p);
    const node *chained = parse_if(p, next_is_static);
    parser_ascend(p);
    PUSH(p->memory, &block->items, chained);
    statement->right = block;
    return statement;
}

static const node *parse_while(parser *p)
{
    node *statement = start_statement(p, NODE_WHILE);
    statement->condition = parse_expression(p);
    statement->right = parse_block(p);
    return statement;
}

static const node *parse_for(parser *p, bool is_static)
{
    node *statement = start_statement(p, NODE_FOR);
    statement->is_static = is_static;
    statement->left = parse_names(p);
    note_assignment(p, statement->left);
    parser_expect(p, "in");
    statement->condition = parse_expression(p);
    statement->right = parse_block(p);
    return statement;
}

static const node *parse_return(parser *p)
{
    node *statement = start_statement(p, NODE_RETURN);
    if (!at_statement_end(p))
        statement->left = parse_expressions(p);
    return statement;
}

static const node *parse_assert(parser *p, bool is_static)
{
    bool has_condition = parser_at(p, "assert");
    node *statement = start_statement(p, NODE_ASSERT);
    statement->is_static = is_static;
    if (has_condition) {
        statement->condition = parse_expression(p);
        if (!parser_accept(p, ","))
            return statement;
    }
    do {
        const node *item = parse_expression(p);
        PUSH(p->memory, &statement->items, item);
    } while (parser_accept(p, ","));
    return statement;
}

static const node *parse_static(parser *p)
{
    parser_advance(p);
    if (parser_at(p, "if"))
        return parse_if(p, true);
    if (parser_at(p, "for"))
        return parse_for(p, true);
    if (parser_at(p, "assert") || parser_at(p, "error"))
        return parse_assert(p, true);
    parser_expected(p, "'if', 'for', 'assert' or 'error'");
}

/* The operator of a token such as `+=`, or OPERATOR_COUNT. */
static operator_id current_update(const parser *p)
{
    if (p->current.kind != TOKEN_SYMBOL)
        return OPERATOR_COUNT;
    operator_id op = 0;
    for (; op < OPERATOR_COUNT; op++) {
        const operator_info *info = &syntax_operators[op];
        size_t length = strlen(info->symbol);
        if (info->function && info->precedence != PRECEDENCE_UNARY &&
            strncmp(p->current.text, info->symbol, length) == 0 &&
            strcmp(p->current.text + length, "=") == 0)
            break;
    }
    return op;
}

static const node *parse_assignment_or_call(parser *p)
{
    const node *left = parse_expressions(p);
    node *statement = parser_node(p, NODE_EVALUATE);
    statement->left = left;
    statement->op = current_update(p);
    if (statement->op == OPERATOR_COUNT && !parser_at(p, "=")) {
        statement->loc = left->loc;
        return statement;
    }

    statement->kind = parser_at(p, "=") ? NODE_ASSIGN : NODE_UPDATE;
    note_assignment(p, left);
    name_uses *uses = parser_uses_of(p, left);
    if (statement->kind == NODE_ASSIGN && left->kind == NODE_NAME && uses && uses->reads)
        uses->reads--; /* the target looked like one */
    parser_advance(p);
    statement->right = parse_expressions(p);
    return statement;
}

static const node *parse_statement(parser *p)
{
    refuse_c_statement(p);
    if (parser_at(p, "let") || parser_at(p, "const"))
        return parse_variable(p, NODE_LET);
    if (parser_at(p, "var"))
        return parse_variable(p, NODE_VAR);
    if (parser_at(p, "if"))
        return parse_if(p, false);
    if (parser_at(p, "while"))
        return parse_while(p);
    if (parser_at(p, "for"))
        return parse_for(p, false);
    if (parser_at(p, "break"))
        return start_statement(p, NODE_BREAK);
    if (parser_at(p, "continue"))
        return start_statement(p, NODE_CONTINUE);
    if (parser_at(p, "return"))
        return parse_return(p);
    if (parser_at(p, "assert"))
        return parse_assert(p, false);
    if (parser_at(p, "static"))
        return parse_static(p);
    if (parser_at(p, "{"))
        return parse_block(p);
    return parse_assignment_or_call(p);
}

static bool ends_with_block(const node *statement)
{
    return statement->kind == NODE_IF || statement->kind == NODE_WHILE ||
           statement->kind == NODE_FOR || statement->kind == NODE_BLOCK;
}

const node *parse_block(parser *p)
{
    node *block = parser_node(p, NODE_BLOCK);
    parser_descend(p);
    parser_expect(p, "{");
    while (!parser_accept(p, "}")) {
        if (p->current.kind == TOKEN_END)
            raise_at(AJ_ERR_SOURCE, &block->loc, "this '{' has no closing '}'");
        if (parser_accept(p, ";"))
            continue;
        const node *statement = parse_statement(p);
        PUSH(p->memory, &block->items, statement);
        if (!ends_with_block(statement) && !at_statement_end(p) && p->current.kind != TOKEN_END)
            parser_expected(p, "a new line or ';'");
    }
    parser_ascend(p);
    return block;
}
