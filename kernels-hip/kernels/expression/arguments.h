// The arguments of the expression kernels. The Rust side is generated from this file by ci/bindings.sh.
//
// An expression runs as a program for an accumulator machine. Each thread holds a few vectors of items in its
// accumulator, and each step of the program applies one function to all of them.
#ifndef HIP_TENSOR_EXPRESSION_ARGUMENTS_H
#define HIP_TENSOR_EXPRESSION_ARGUMENTS_H

#include "parameters.h"

/// The items in one vector of an expression, whatever their width.
#define HT_VECTOR_ITEMS 8
/// The vectors that a thread holds, in every kernel but the wide interpreter, which holds one.
#define HT_THREAD_VECTORS 4
/// The most threads that exchange values by shuffles. Every GPU's wave is a multiple of this.
#define HT_SHUFFLE_LANES 32
/// The words after the header of `HtExpression`. Longer arguments would make every launch slower.
#define HT_EXPRESSION_WORDS 136
/// The same for `HtLongExpression`, which has all the 4 KB that a launch allows.
#define HT_LONG_EXPRESSION_WORDS 466
/// In `HtStep::save`: the result is not kept.
#define HT_NO_SLOT 255

/// The type in which a step computes. A bool is an `HT_I32` that is 0 or 1.
typedef enum HtValueType { HT_I32, HT_F32, HT_I64, HT_U64, HT_F64 } HtValueType;

/// What a step makes of the accumulator `a` and its operand `b`. functions.h defines each.
typedef enum HtFunction {
    /// `a` stays as it is.
    HT_FN_NONE,
    /// `b`.
    HT_FN_TAKE,
    /// `a` where the slot `HtStep::extra` is not zero, and `b` elsewhere.
    HT_FN_WHERE,
    HT_FN_ADD,
    HT_FN_MUL,
    HT_FN_MINIMUM,
    HT_FN_MAXIMUM,
    HT_FN_SUB,
    HT_FN_DIV,
    HT_FN_REM,
    HT_FN_POW,
    HT_FN_EQ,
    HT_FN_NE,
    HT_FN_LT,
    HT_FN_LE,
    HT_FN_GT,
    HT_FN_GE,
    HT_FN_AND,
    HT_FN_OR,
    HT_FN_XOR,
    HT_FN_SHL,
    HT_FN_SHR,
    /// A number whose order is that of `a`, with NaN on top; then, among equals, the reverse of the index `b`.
    HT_FN_ARGMAX_KEY,
    /// The same, with the order of numbers reversed.
    HT_FN_ARGMIN_KEY,
    HT_FN_NEG,
    HT_FN_ABS,
    HT_FN_SIGN,
    HT_FN_NOT,
    HT_FN_FLOOR,
    HT_FN_CEIL,
    HT_FN_TRUNC,
    HT_FN_ROUND,
    HT_FN_IS_NAN,
    HT_FN_IS_INF,
    HT_FN_SQRT,
    HT_FN_RECIP,
    HT_FN_RSQRT,
    HT_FN_EXP,
    /// The same, in fewer instructions, where `a` is not above zero.
    HT_FN_EXP_OF_NONPOSITIVE,
    HT_FN_EXP2,
    HT_FN_EXPM1,
    HT_FN_LOG,
    HT_FN_LOG2,
    HT_FN_LOG1P,
    HT_FN_SIN,
    HT_FN_COS,
    HT_FN_TANH,
    HT_FN_ERF,
    HT_FN_SIGMOID,
    HT_FN_SILU,
    HT_FN_GELU,
    HT_FN_GELU_TANH,
    HT_FN_SOFTPLUS,
    HT_FUNCTIONS,
} HtFunction;

/// What a step does before its function. Most actions fetch the operand `b`.
typedef enum HtAction {
    HT_DO_NOTHING,
    /// `b` is constant `index`.
    HT_DO_CONSTANT,
    /// `b` is slot `index`, which has a value for each item.
    HT_DO_SLOT,
    /// `b` is row slot `index`, which has a value for each row. A row is what one reduction combines.
    HT_DO_ROW_SLOT,
    /// `b` is loaded from operand `index`.
    HT_DO_LOAD,
    /// `b` is the address of each item of operand `index`, whose strides make that an index along one dim.
    HT_DO_INDEX,
    /// `b` is `a`, of type `extra`, cast to the step's element type and read back.
    HT_DO_CAST,
    /// `a`, of type `extra`, is cast to the step's element type and stored in operand `index`.
    HT_DO_STORE,
    /// `b` is the partial results that an earlier launch left for reduction `extra`.
    HT_DO_PARTIALS,
    /// The items of `a` are combined into row slot `save`, by the step's function. Constant `index` stands in
    /// for items that do not exist. Stack `extra` holds what cannot be combined yet.
    HT_DO_REDUCE,
    /// The threads of a row combine their row slots `save`, which ends reduction `extra`.
    HT_DO_FINISH,
} HtAction;

typedef struct HtStep {
    /// An `HtAction`.
    unsigned char action;
    unsigned char index;
    unsigned char extra;
    /// The element type of a load, cast or store: its bytes, and its `HtType`.
    unsigned char width;
    unsigned char format;
    /// An `HtFunction`, and the `HtValueType` of its arguments.
    unsigned char function;
    unsigned char type;
    /// The slot that keeps the result: a row slot, in a section of row steps.
    unsigned char save;
} HtStep;

typedef enum HtSectionKind {
    /// Steps on items, repeated until a thread has seen its share of the row.
    HT_ON_ITEMS,
    /// The same on the partial results of an earlier launch.
    HT_ON_PARTIALS,
    /// Steps on one value for each row, which all the row's threads run alike.
    HT_ON_ROWS,
    /// The same, run by one thread of the row, to store the outputs that have the reduced shape.
    HT_ON_ROW_OUTPUTS,
} HtSectionKind;

/// The steps `begin..end` of a program.
typedef struct HtSection {
    /// An `HtSectionKind`.
    unsigned short kind;
    /// The steps `restore..begin` compute again what earlier sections left in slots. They run only where a
    /// thread cannot keep its items from one section to the next.
    unsigned short restore;
    unsigned short begin;
    unsigned short end;
} HtSection;

/// How a thread reaches its items of an operand.
typedef enum HtReach {
    /// One at a time.
    HT_REACH_EACH,
    /// Each vector is packed and aligned.
    HT_REACH_VECTORS,
    /// Each vector is one element.
    HT_REACH_SPLATS,
    /// Each vector is packed, forwards or backwards, but may be misaligned or rolled.
    HT_REACH_SHIFTED,
    /// Item `k` of all the vectors together is packed and aligned, so registers do the transposition.
    HT_REACH_TRANSPOSED,
    /// All the thread's items are packed and aligned, and belong to two or three vectors in turn.
    HT_REACH_INTERLEAVED,
} HtReach;

/// `number / inner % count`: one digit of a thread's number.
typedef struct HtDigit {
    HtDivisor inner;
    HtDivisor count;
    /// Whether the number is the one that counts within a row, rather than the one that counts rows.
    unsigned is_reduced;
    /// On the two inner axes, the indices to one unit of the digit. On an outer axis, its length.
    unsigned scale;
} HtDigit;

/// Which items each thread has. Its vectors lie along axis 0, and follow each other along axis 0 or 1.
typedef struct HtThreadLayout {
    unsigned long long length[2];
    /// The index of a thread's first item, on each of the two axes, is the sum of two digits.
    HtDigit digit[2][2];
    /// The indices from one of its vectors to the next, on each axis.
    unsigned vector_step[2];
    /// The indices from one item of a vector to the next: 1, or more where threads take turns (a striped load).
    HtDivisor item_step;
    /// How many values each of a thread's two numbers has: the one that counts rows, and the one within a row.
    unsigned kept_count;
    unsigned reduced_count;
    /// A block's threads count through this many kept numbers, then through the threads that share each, and
    /// then through further kept numbers, up to `kept_per_block` in all.
    HtDivisor kept_lanes;
    HtDivisor row_threads;
    unsigned kept_per_block;
    /// The threads of a row form groups of `1 << lane_shift`, which combine their values by shuffles.
    unsigned lane_shift;
    unsigned groups;
    /// How often the steps on items run, and those on partial results.
    unsigned iterations;
    unsigned partial_iterations;
    /// Where several blocks share a row, each has one chunk of it.
    unsigned chunks;
    /// A block's number is two digits. The first is its chunk if rows lie along the vectors.
    HtDivisor inner_blocks;
} HtThreadLayout;

typedef struct HtExpressionOperand {
    unsigned long long address;
    /// Along the two inner axes, and from one of a thread's vectors to the next.
    long long stride[2];
    long long vector_stride;
    HtSpan span;
    /// Index `i` is stored at `(i + shift) % length`.
    unsigned shift[2];
    /// An `HtReach`.
    unsigned reach;
    /// Whether an outer axis has a shift.
    unsigned is_rolled;
} HtExpressionOperand;

/// Each thread has a frame of shared memory. These are the offsets of its parts, after the slots.
typedef struct HtFrame {
    unsigned row_slots;
    unsigned stacks;
    unsigned stack_bytes;
    unsigned exchange;
    unsigned bytes;
} HtFrame;

/// The words that follow this hold the `HtExpressionOperand`s, then the constants, and then what it points to.
typedef struct HtExpressionHeader {
    /// A bit for each section that this launch runs.
    unsigned long long active_sections;
    /// The section whose results are partial, and the address at which they are kept.
    unsigned long long partial_section;
    unsigned long long workspace;
    HtThreadLayout layout;
    HtFrame frame;
    /// The values in a row slot: 1 where a row lies along the vectors, and a vector's worth where it lies across.
    unsigned row_items;
    /// Whether the steps that restore slots run.
    unsigned restores;
    unsigned operands;
    unsigned sections;
    unsigned outer_axes;
    /// The words at which the `HtSection`s, the `HtStep`s and the outer axes start. An outer axis is an `HtDigit`,
    /// a 64-bit stride for each operand, and a 32-bit shift for each.
    unsigned first_section;
    unsigned first_step;
    unsigned first_outer_axis;
    unsigned outer_axis_words;
} HtExpressionHeader;

typedef struct HtExpression {
    unsigned long long threads;
    HtExpressionHeader header;
    unsigned long long words[HT_EXPRESSION_WORDS];
} HtExpression;

typedef struct HtLongExpression {
    unsigned long long threads;
    HtExpressionHeader header;
    unsigned long long words[HT_LONG_EXPRESSION_WORDS];
} HtLongExpression;

#endif
