/* Kernel IR's syntax tree. Types and patterns are expressions. */
#pragma once

#include "codegen/front/lexer.h"
#include "codegen/ir/ir.h"
#include "support/table.h"

typedef enum {
    PRECEDENCE_CONDITIONAL,
    PRECEDENCE_OR,
    PRECEDENCE_AND,
    PRECEDENCE_NOT,
    PRECEDENCE_COMPARISON,
    PRECEDENCE_RANGE,
    PRECEDENCE_BIT_OR,
    PRECEDENCE_BIT_XOR,
    PRECEDENCE_BIT_AND,
    PRECEDENCE_SHIFT,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_UNARY,
    PRECEDENCE_POWER
} precedence;

typedef enum {
#define OPERATOR(id, symbol, precedence, function, op) OPERATOR_##id,
#include "codegen/front/operators.def"
#undef OPERATOR
    OPERATOR_COUNT
} operator_id;

typedef struct {
    const char *symbol;
    const char *function;
    precedence precedence;
    ir_op op;
} operator_info;

extern const operator_info syntax_operators[OPERATOR_COUNT];

/* Each kind's comment names the fields of `node` that it uses. */
typedef enum {
    NODE_INTEGER,     /* integer */
    NODE_REAL,        /* real */
    NODE_BOOL,        /* integer */
    NODE_STRING,      /* text */
    NODE_NAME,        /* text, is_builtin, is_quoted */
    NODE_TUPLE,       /* items */
    NODE_OPERATOR,    /* op, left, and right unless it is unary */
    NODE_COMPARISON,  /* left, then the items: each a NODE_OPERATOR with only op and right */
    NODE_IS,          /* left, right */
    NODE_NOT,         /* left */
    NODE_AND,         /* left, right */
    NODE_OR,          /* left, right */
    NODE_CONDITIONAL, /* left if condition else right */
    NODE_RANGE,       /* left..right */
    NODE_CALL,        /* left(items) */
    NODE_INDEX,       /* left[items] */
    NODE_FIELD,       /* left.text */
    NODE_SLICE,       /* left:right:condition, each optional */
    NODE_SPREAD,      /* *left */
    NODE_NAMED,       /* text=left in a call; text: left in a struct or after `where` */
    NODE_GENERIC,     /* text<items> */
    NODE_ARRAY_TYPE,  /* left[,], with `integer` axes */
    NODE_STRUCT,      /* text, items */

    NODE_BLOCK,  /* items */
    NODE_LET,    /* left: condition = right, where the type or the value is optional */
    NODE_VAR,    /* likewise */
    NODE_ASSIGN, /* left = right */
    NODE_UPDATE, /* left op= right */
    NODE_IF,     /* condition, the blocks left and (optional) right, is_static */
    NODE_WHILE,  /* condition, the block right */
    NODE_FOR,    /* left in condition, the block right, is_static */
    NODE_BREAK,
    NODE_CONTINUE,
    NODE_RETURN,  /* left, optional */
    NODE_ASSERT,  /* condition (absent for `static error`), the message's items, is_static */
    NODE_NATIVE,  /* text: the C code that is a whole body */
    NODE_EVALUATE /* left */
} node_kind;

typedef struct node node;
typedef LIST(const node *) node_list;

struct node {
    node_kind kind;
    operator_id op;
    bool is_static;
    bool is_builtin;
    bool is_quoted;
    source_loc loc;
    const char *text;
    uint64_t integer;
    double real;
    const node *condition;
    const node *left;
    const node *right;
    node_list items;
};

typedef struct {
    const char *name;
    const node *pattern;  /* optional */
    const node *fallback; /* optional */
    bool is_inout;
    bool is_variadic;
} parameter;

/* How a function's body might change the variable with some name. */
typedef struct {
    uint32_t assignments;  /* to it, or to any part */
    uint32_t replacements; /* those that could replace an array, rather than write into it */
    uint32_t reads;        /* not counted in translated Python */
    node_list callees;     /* of the calls that it, or a part of it, is passed to */
} name_uses;

typedef enum {
    DECLARATION_CONST, /* also a struct */
    DECLARATION_FUNC,
    DECLARATION_GRAD,
    DECLARATION_REPLAY,
    DECLARATION_KERNEL
} declaration_kind;

typedef struct declaration declaration;

struct declaration {
    declaration_kind kind;
    const char *name;
    source_loc loc;
    bool in_library;
    LIST(parameter) params;
    const node *result; /* the type of a function's result or of a const; optional */
    node_list constraints;
    node_list options;          /* of NODE_NAMED */
    const node *body;           /* a block, or a const's value */
    table uses;                 /* of name_uses */
    const declaration *earlier; /* with the same name */
};

typedef struct {
    table by_name; /* each name's last declaration */
    table kernels; /* apart, since nothing calls them and so they hide nothing */
    LIST(const char *) names;
    bool sees_private; /* the library's names that start with an underscore */
} declaration_index;

/* These raise. */

/* The next declaration, or NULL at the end of the text. */
declaration *parse_declaration(lexer *in);

/* A text that is one expression. */
const node *parse_lone_expression(lexer *in);

/* The library's last declaration with this name, or NULL. It parses each on first use. */
const declaration *library_find(const char *name);

/* The name of each of the library's declarations in turn; NULL past the last. */
const char *library_name(uint32_t index);
