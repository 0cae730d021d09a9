// The arguments of the expression kernels. The Rust side is generated from this file by ci/bindings.sh.
//
// An expression runs as a program for an accumulator machine. Each thread holds a few vectors of items in its
// accumulator, and each step of the program applies one function to all of them.
#ifndef HIP_TENSOR_EXPRESSION_ARGUMENTS_H
#define HIP_TENSOR_EXPRESSION_ARGUMENTS_H

#include "parameters.h"

/// The items in one vector of an expression, whatever their width.
#define HT_VECTOR_ITEMS 8
/// The vectors that a thread usually holds, and those of `HT_SCOPE_SHORT` and `HT_SCOPE_LONG`. The wide interpreter
/// holds one.
#define HT_THREAD_VECTORS 4
#define HT_SHORT_VECTORS 2
#define HT_LONG_VECTORS 8
/// The values of `HtExpressionHeader::thread_rows`, for a program that reduces: all of a thread's items are of one row;
/// each vector is of another row; or each item of a vector is.
#define HT_ROWS_ALONG 1
#define HT_ROWS_STACKED HT_THREAD_VECTORS
#define HT_ROWS_ACROSS HT_VECTOR_ITEMS
/// The most threads that exchange values by shuffles. Every GPU's wave is a multiple of this.
#define HT_SHUFFLE_LEVELS 5
#define HT_SHUFFLE_LANES (1 << HT_SHUFFLE_LEVELS)
/// The most threads in a block. Larger blocks than the other kernels' keep longer rows on chip.
#define HT_EXPRESSION_THREADS 512
/// The most blocks in a cluster, which are blocks that can reach each other's shared memory, on NVIDIA from `sm_90`.
#define HT_CLUSTER_BLOCKS 16
/// The teams of each block of a cluster are a multiple of this, and are whole waves.
#define HT_CLUSTER_TEAMS 4
/// The axes whose indices a thread keeps in registers. Any others are outer axes.
#define HT_INNER_AXES 4
/// The words after the header of `HtExpression`. Longer arguments would make every launch slower.
#define HT_EXPRESSION_WORDS 168
/// The same for `HtLongExpression`, which has all the 4 KB that a launch allows.
#define HT_LONG_EXPRESSION_WORDS 470
/// And for `HtShortExpression`, which is enough for the common expressions. NVIDIA's images spend a byte on each byte of
/// each kernel's arguments.
#define HT_SHORT_EXPRESSION_WORDS 68
/// The most bytes that a thread puts in its outbox at a time, for `HT_REACH_TOGETHER`; twice that in `HT_SCOPE_LONG`.
/// A wave's outboxes are followed by some slack, which is read but never used.
#define HT_OUTBOX_BYTES 64
#define HT_OUTBOX_SLACK 32
/// In `HtStep::save`: the result is not kept.
#define HT_NO_SLOT 255
/// In `HtStep::extra`, of a division: the quotient is only stored as an 8-bit float, so tiny ones need not be exact.
#define HT_COARSELY 1
/// In `HtStep::width` and `HtStep::format`: the elements are floats, and their operand says which.
/// One kernel that is folded at build time then serves several types.
#define HT_AS_OPERAND 255

/// The type in which a step computes. A bool is an `HT_I32` that is 0 or 1.
typedef enum HtValueType { HT_I32, HT_F32, HT_I64, HT_U64, HT_F64 } HtValueType;
/// How many there are, and how many of them have 32 bits.
#define HT_VALUE_TYPES 5
#define HT_NARROW_TYPES 2

/// What a step makes of the accumulator `a` and its operand `b`. functions.h defines each.
typedef enum HtFunction {
    /// `a` stays as it is.
    HT_FN_NONE,
    /// `b`.
    HT_FN_TAKE,
    HT_FN_SUB,
    /// These four also reduce.
    HT_FN_ADD,
    HT_FN_MUL,
    HT_FN_MINIMUM,
    HT_FN_MAXIMUM,
    /// `a` where the slot `HtStep::extra` is not zero, and `b` elsewhere.
    HT_FN_WHERE,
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

/// For each `HtValueType` of 32 bits, a bit for each function whose code is too long to be repeated for every item.
static const unsigned long long HT_LONG_OF_I32 = 1ull << HT_FN_DIV | 1ull << HT_FN_REM;
static const unsigned long long HT_LONG_OF_F32 =
    1ull << HT_FN_REM | 1ull << HT_FN_POW | 1ull << HT_FN_SIN | 1ull << HT_FN_COS;

/// What a step does before its function. Most actions fetch the operand `b`. Those from `HT_DO_LOAD` on convert
/// elements, and those from `HT_DO_REDUCE` on involve other threads.
typedef enum HtAction {
    HT_DO_NOTHING,
    /// `b` is constant `index`.
    HT_DO_CONSTANT,
    /// `b` is slot `index`, which has a value for each item.
    HT_DO_SLOT,
    /// `b` is row slot `index`, which has a value for each row. A row is what one reduction combines.
    HT_DO_ROW_SLOT,
    /// `b` is the address of each item of operand `index`, whose strides make that an index along one dim.
    HT_DO_INDEX,
    /// `b` is loaded from operand `index`.
    HT_DO_LOAD,
    /// `b` is `a`, of type `extra`, cast to the step's element type and read back.
    HT_DO_CAST,
    /// `a`, of type `extra`, is cast to the step's element type and stored in operand `index`.
    HT_DO_STORE,
    /// The items of `a` are combined into row slot `save`, by the step's function. Constant `index` stands in
    /// for items that do not exist. Stack `extra` holds what cannot be combined yet.
    HT_DO_REDUCE,
    /// Row slot `save` keeps the greatest key of the items of `a`. A key's high word ranks an item by the step's
    /// function, and its low word is the complement of its index, which operand `index` gives.
    HT_DO_RANK,
    /// The threads of a row combine their row slots `save`, which ends reduction `extra`. Constant `index` is as
    /// for `HT_DO_REDUCE`.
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

/// What an interpreter finds at a place, which is an offset in a thread's stage. It is the place's two lowest bits.
typedef enum HtHolding {
    /// One vector, which stands for each of the thread's vectors.
    HT_HOLDS_VECTOR,
    HT_HOLDS_ITEMS,
    /// One word, which stands for each item.
    HT_HOLDS_WORD,
    /// Nothing: the place's other bits number a constant.
    HT_HOLDS_CONSTANT,
    HT_HOLDINGS,
} HtHolding;

/// What an interpreter's instruction does. `a` is the accumulator, and the other names are fields of `HtInstruction`.
typedef enum HtOpcode {
    /// The first three go from place to place, a vector at a time, and their code is short rather than fast.
    ///
    /// `place` gets `function` of `other` and of a third place, whose bytes are `number` and `detail`. A choice takes
    /// its condition from `other`, and `place` must already hold what is chosen where that is true.
    HT_OP_APPLY,
    /// Converts the elements at `other`, which have the format `number` and `detail` bytes, to words at `place`.
    HT_OP_WIDEN,
    /// Converts the words at `other`, of the type in `function`, to such elements at `place`.
    HT_OP_PACK,
    /// `a` becomes the words at `place`.
    HT_OP_TAKE,
    /// As `HT_DO_REDUCE`, into `place`, with the constant `number`, the stack `detail`, and any bookmark at `other`.
    HT_OP_REDUCE,
    /// As `HT_DO_RANK`, into `place`. Operand `number` gives the indices, and its bookmark is at `other`.
    HT_OP_RANK,

    /// The wide interpreter lacks the rest, which work on `a` and are much faster.
    ///
    /// `a` is kept at `place`.
    HT_OP_SAVE,
    /// `a` becomes its square; or an i32 becomes an f32.
    HT_OP_SQUARE,
    HT_OP_TO_F32,
    /// `a` becomes the bytes at `place`, which have the format `number`.
    HT_OP_TAKE_BYTES,
    /// `a`, which is f32s but for the last, is converted to elements at `place`.
    HT_OP_PACK_F16,
    HT_OP_PACK_BF16,
    HT_OP_PACK_E4M3,
    HT_OP_PACK_U8,
    HT_OP_PACK_BOOL,
    /// Plus a function from `HT_FN_TAKE` to `HT_FN_MUL`: `a` becomes that of `a` and such elements at `place`.
    HT_OP_F16 = HT_OP_PACK_BOOL,
    HT_OP_BF16 = HT_OP_F16 + HT_FN_MUL,
    /// Plus `HT_NARROW_TYPES` times the function, plus the type: the same, with a word or a constant. A choice's
    /// condition is at `other`.
    HT_OP_UNIFORM = HT_OP_BF16 + HT_FN_MUL + 1,
    /// The same, with the words of a vector or of all the items.
    HT_OP_WORDS = HT_OP_UNIFORM + HT_NARROW_TYPES * HT_FUNCTIONS,
    /// It follows a section's steps.
    HT_OP_END = HT_OP_WORDS + HT_NARROW_TYPES * HT_FN_NEG,

    /// These begin a section. The section is skipped if the row slot at `place` is true of all a wave's rows.
    HT_OP_SKIP,
    /// Operand `number` is copied to `place`; `other` says whether other threads read it too.
    HT_OP_STAGE,
    /// The indices that operand `number` gives are written to `place`.
    HT_OP_INDICES,
    /// Leaves a bookmark at `place`: 16 bytes that say which items the thread has, and where in operand `number`.
    HT_OP_BOOKMARK,
    /// As `HT_DO_FINISH`, at `place`, with the constant `number`, of the reduction `other`.
    HT_OP_FINISH,
    /// This ends a section. The elements at `place` are stored in operand `number`, whose bookmark is at `other`.
    HT_OP_STORE,
} HtOpcode;

/// A step, or a part of one, as an interpreter takes it.
typedef struct HtInstruction {
    /// An `HtOpcode`.
    unsigned char opcode;
    /// `HT_VALUE_TYPES` times an `HtFunction`, plus the `HtValueType` of its arguments.
    unsigned char function;
    unsigned char number;
    unsigned char detail;
    unsigned short place;
    unsigned short other;
} HtInstruction;

typedef enum HtSectionKind {
    /// Steps on items, repeated until a thread has seen its share of the row.
    HT_ON_ITEMS,
    /// Steps on one value for each row, which all the row's threads run alike.
    HT_ON_ROWS,
    /// The same, run by one thread of the row, to store the outputs that have the reduced shape.
    HT_ON_ROW_OUTPUTS,
} HtSectionKind;

/// A section of an interpreted program. Its `HtInstruction`s follow it, and then the next section does.
typedef struct HtSection {
    /// An `HtSectionKind`.
    unsigned short kind;
    /// Its instructions in all; those that come before the steps; and those that follow `HT_OP_END`.
    unsigned short instructions;
    unsigned short opening;
    unsigned short closing;
} HtSection;

/// What a folded kernel is compiled for, as a sum of these. Each leaves out code, and is faster for it.
typedef enum HtScope {
    HT_SCOPE_ANY = 0,
    /// It is told each operand's way, and none is rolled or empty. See `HT_WAY_BITS`.
    HT_SCOPE_KNOWN = 1,
    /// No vector is short.
    HT_SCOPE_WHOLE = 2,
    /// There is no outer axis.
    HT_SCOPE_INNER = 4,
    HT_SCOPE_PLAIN = HT_SCOPE_KNOWN | HT_SCOPE_WHOLE | HT_SCOPE_INNER,
    /// There is one launch, in which each thread has the same items from first to last.
    HT_SCOPE_RESIDENT = 8,
    /// It runs any launch, but never keeps items from one section to the next.
    HT_SCOPE_RESTORING = 16,
    /// A thread has `HT_SHORT_VECTORS`, for rows that are no longer.
    HT_SCOPE_SHORT = 32,
    /// A thread has `HT_LONG_VECTORS`, which halves what it spends on finding items and combining totals.
    HT_SCOPE_LONG = 64,
    /// Each thread of a group has all its vectors, or none has any. They are two or three, if an operand is reached by
    /// pairs or triples.
    HT_SCOPE_FULL = 128,
    /// A group has `HT_SHUFFLE_LANES`. With no branch on that, the loads of several reductions can start together.
    HT_SCOPE_WAVES = 256,
} HtScope;

/// How a thread reaches its items of an operand.
typedef enum HtReach {
    /// One at a time.
    HT_REACH_EACH,
    /// Each vector is packed and aligned.
    HT_REACH_VECTORS,
    /// Each vector is one element.
    HT_REACH_SPLATS,
    /// Each vector of an input is packed, forwards or backwards, but may be misaligned or rolled.
    HT_REACH_SHIFTED,
    /// The vectors of a run of threads are one packed stretch of an output, which may be misaligned. They store it
    /// together.
    HT_REACH_TOGETHER,
    /// Item `k` of all the vectors together is packed and aligned, so registers do the transposition.
    HT_REACH_TRANSPOSED,
    /// All the thread's items are packed and aligned, and belong to two or three vectors in turn.
    HT_REACH_PAIRS,
    HT_REACH_TRIPLES,
} HtReach;

/// An operand's way has this many bits. It is its `HtReach`, plus `HT_WAY_REPEATED` if all its vectors are the same.
#define HT_WAY_BITS 4
#define HT_WAY_REPEATED 8
/// By vectors or by splats, whichever the operand's record says. It has the number of `HT_REACH_EACH`, since an operand
/// that is reached so never gets a kernel of `HT_SCOPE_KNOWN`.
#define HT_WAY_PLAIN 0

/// One of the axes whose indices a thread keeps. It takes up to two digits of one of the thread's numbers, and the
/// index of the thread's first item is `low * low_scale + high * high_scale`.
typedef struct HtInnerAxis {
    unsigned long long length;
    unsigned low_bits;
    unsigned low_scale;
    HtDivisor high_count;
    unsigned high_scale;
} HtInnerAxis;

/// Any other axis. In the arguments, each is followed by a 64-bit stride for each operand, and a 32-bit shift for each.
typedef struct HtOuterAxis {
    /// The values of its digit. On a reduced axis, that is its length rounded up to a power of two.
    HtDivisor count;
    unsigned length;
} HtOuterAxis;

/// Which items each thread has.
///
/// A thread has two numbers. The kept one counts rows, or with no reduction the threads themselves; the reduced one
/// counts within a row. Their digits are the indices of the thread's first item. Its vectors lie along axis 0, and
/// follow each other along axis 0 or 1.
typedef struct HtThreadLayout {
    HtInnerAxis axis[HT_INNER_AXES];
    /// The indices from one of its vectors to the next, on the first two axes. One is 0, the other `1 << vector_shift`.
    unsigned vector_step[2];
    unsigned vector_shift;
    /// The items of a vector are `1 << item_shift` apart: 1, or more where threads take turns (a striped load).
    unsigned item_shift;
    /// The most vectors that any thread has, and a bit for each that is short in some thread.
    unsigned most_vectors;
    unsigned short_vectors;
    /// How many values the kept number has; and the reduced one, without the digit that numbers a group's lanes.
    unsigned kept_count;
    unsigned turns;
    /// A block's threads count through this many kept numbers, then through the threads that share each, and
    /// then through further kept numbers, up to `kept_per_block` in all.
    HtDivisor kept_lanes;
    HtDivisor row_threads;
    unsigned kept_per_block;
    /// The threads of a row form groups of `1 << lane_shift`, which combine their values by shuffles.
    unsigned lane_shift;
    unsigned groups;
    /// So do the `1 << team_shift` groups that share a wave, which are a team. Teams meet in shared memory.
    unsigned team_shift;
    unsigned teams;
    /// How often the steps on items run, and how often a thread loads the partial results of an earlier launch.
    unsigned iterations;
    unsigned partial_iterations;
    /// Where several blocks share a row, each has one chunk of it.
    unsigned chunks;
    /// A block's number is two digits. The first is its chunk if rows lie along the vectors.
    HtDivisor inner_blocks;
    /// Whether the chunks of a row are one cluster, rather than being combined by a later launch.
    unsigned is_clustered;
} HtThreadLayout;

typedef struct HtExpressionOperand {
    unsigned long long address;
    /// The strides along the inner axes, and last from one of a thread's vectors to the next. Only the wide interpreter
    /// reads their high words; the others get two strides in each load.
    unsigned stride[HT_INNER_AXES + 1];
    unsigned high_stride[HT_INNER_AXES + 1];
    /// The offsets from `address` at which a misaligned vector may start, if the aligned ones around it are loaded.
    long long first_shiftable;
    unsigned long long shiftable_bytes;
    /// On the first two axes, index `i` is stored at `(i + shift) % length`. No other inner axis is rolled.
    unsigned shift[2];
    /// An `HtReach`.
    unsigned char reach;
    /// Whether any axis has a shift.
    unsigned char is_rolled;
    /// Its element type, as in `HtStep`.
    unsigned char width;
    unsigned char format;
    /// Each block prefetches so many 16-byte pieces, which it or later blocks will read: block 0 from `lines_ahead`
    /// cache lines on, block 1 those that follow, and so on.
    unsigned short prefetched_pieces;
    unsigned short lines_ahead;
} HtExpressionOperand;

/// Each thread has a frame of shared memory. These are the offsets of its parts, after the stacks of its sums.
typedef struct HtFrame {
    unsigned stack_bytes;
    /// For the totals of teams.
    unsigned exchange;
    unsigned bytes;
    /// From a thread's frame to that of its counterpart in the next team.
    unsigned between_teams;
    /// After all the frames come the outboxes for `HT_REACH_TOGETHER`, and then the stages in which an interpreter's
    /// threads keep their slots and operands.
    unsigned first_outbox;
    unsigned first_stage;
    unsigned stage_bytes;
    unsigned unused;
} HtFrame;

/// The words that follow this hold the `HtExpressionOperand`s, then the constants, and then what it points to.
typedef struct HtExpressionHeader {
    /// A bit for each section that this launch runs.
    unsigned long long active_sections;
    /// The address of the partial results, and the section whose results are partial.
    unsigned long long workspace;
    unsigned partial_section;
    /// The rows that a thread has: 0 with no reduction, and otherwise see `HT_ROWS_ALONG`. No interpreter takes
    /// `HT_ROWS_STACKED`, nor does a program that goes over its items twice.
    unsigned thread_rows;
    HtThreadLayout layout;
    HtFrame frame;
    /// Whether a thread's items change, so that each section must first compute again what earlier ones left in slots.
    unsigned restores;
    /// Whether an output that has the reduced shape is also read.
    unsigned updates_rows;
    /// How many of the first blocks prefetch.
    unsigned prefetching_blocks;
    unsigned operands;
    unsigned sections;
    /// The outer axes, and how many of them are reduced. Those come last.
    unsigned outer_axes;
    unsigned reduced_outer_axes;
    unsigned outer_axis_words;
    /// The words at which the first `HtSection` and the `HtOuterAxis`es start.
    unsigned first_section;
    unsigned first_outer_axis;
} HtExpressionHeader;

typedef struct HtExpression {
    unsigned long long threads;
    HtExpressionHeader header;
    unsigned long long words[HT_EXPRESSION_WORDS];
} HtExpression;

typedef struct HtShortExpression {
    unsigned long long threads;
    HtExpressionHeader header;
    unsigned long long words[HT_SHORT_EXPRESSION_WORDS];
} HtShortExpression;

typedef struct HtLongExpression {
    unsigned long long threads;
    HtExpressionHeader header;
    unsigned long long words[HT_LONG_EXPRESSION_WORDS];
} HtLongExpression;

#endif
