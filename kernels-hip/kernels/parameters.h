// The arguments of the kernels. The Rust side is generated from this file by ci/bindings.sh.
//
// Strides count bytes, and axes go from the output's fastest to its slowest. No struct has padding.
// Each kernel is told its block size, because where AMD's runtime keeps it depends on the version.
#ifndef HIP_TENSOR_PARAMETERS_H
#define HIP_TENSOR_PARAMETERS_H

#include "descriptor.h"

/// Operand 0 is the output, and the inputs follow it.
#define HT_OPERANDS 4
#define HT_INPUTS 3
/// The largest block that any kernel is launched with.
#define HT_MAX_THREADS 256
/// The widest load or store.
#define HT_CHUNK_BYTES 16
/// The unit in which memory is written; writing part of one costs a read.
#define HT_SECTOR_BYTES 32
/// The most that a thread reads of one input at a time.
#define HT_READ_BYTES 32
/// The most elements that a thread gathers from a tile at a time.
#define HT_TILE_LANES 8
/// The widest elements that are worth reading as a misaligned vector rather than one by one.
#define HT_SHIFTED_WIDTH 2
/// The address bits that the swizzle of a tile changes.
#define HT_SWIZZLE_MASK 0x70
/// What is left of 4 KB of arguments after the header of `HtMany`.
#define HT_MANY_WORDS 500
/// The longest row of the weave kernel.
#define HT_MAX_COLUMNS 32

typedef enum HtType {
    HT_BOOL,
    HT_UNSIGNED,
    HT_SIGNED,
    /// IEEE binary16, binary32 or binary64, by width.
    HT_IEEE,
    HT_BF16,
    HT_E4M3,
    HT_E5M2,
    HT_E4M3FNUZ,
    HT_E5M2FNUZ,
} HtType;

typedef enum HtOperation {
    /// With no input, a fill.
    HT_COPY,
    /// Input 1 holds indices into input 0.
    HT_SELECT,
    /// Input 1 holds indices into the output.
    HT_SCATTER,
    /// A blend with one term.
    HT_SCALE,
    HT_ADD,
    HT_MUL,
    HT_MIN,
    HT_MAX,
    HT_CAST_INTEGER,
    HT_CAST_SINGLE,
    HT_CAST_DOUBLE,
} HtOperation;

typedef enum HtFlag {
    HT_ADDS_OUTPUT = 1,
    HT_READS_OUTPUT = 2,
    HT_SATURATE = 4,
    HT_NEAREST = 8,
    HT_WIDE_INDICES = 16,
    /// An index out of range gives zeros.
    HT_ZERO_STRAYS = 32,
    /// A cast has no product, so a 64-bit integer must not be rounded on its way through f64.
    HT_ROUNDS_ONCE = 64,
} HtFlag;

/// What is computed for each element.
typedef struct HtFormula {
    /// By operation. Fill: 16 bytes of the value. Select and scatter: the indexed dim's length,
    /// stride and shift. Blends: both alphas and beta. Integer casts: the bounds. Other casts: alpha.
    unsigned long long constant[3];
    /// An `HtOperation`.
    unsigned operation;
    /// A set of `HtFlag`.
    unsigned flags;
    /// The `HtType` of input 0, or of the indices.
    unsigned from;
    /// The `HtType` of the output.
    unsigned to;
} HtFormula;

/// Divides numbers below 2^31: `n / value == n * magic >> shift`.
typedef struct HtDivisor {
    unsigned value;
    unsigned magic;
    unsigned shift;
} HtDivisor;

/// How a thread reaches its elements of an operand.
typedef enum HtAccess {
    /// One at a time.
    HT_EACH,
    /// They are packed and aligned.
    HT_VECTOR,
    /// They are all one element.
    HT_SPLAT,
    /// They are packed but not aligned; in the direct kernel, forwards or backwards.
    HT_SHIFTED,
} HtAccess;

/// The bytes of an input that may be read, relative to its address.
typedef struct HtSpan {
    long long begin;
    long long end;
} HtSpan;

typedef struct HtDirectAxis {
    long long stride[HT_OPERANDS];
    /// The length; for axis 0, the chunks in a row.
    HtDivisor count;
    /// Index `i` is stored at `(i + shift) % length`.
    unsigned shift[HT_INPUTS];
} HtDirectAxis;

typedef struct HtDirectPlan {
    unsigned rank;
    unsigned inputs;
    unsigned chunks;
    /// The length of axis 0, the row along which the elements of a chunk lie.
    unsigned row_length;
    /// The distance along axis 0 between the elements of a chunk: 1, or the chunks in a row.
    unsigned spread;
    /// Chunks are numbered along the first axes after the row, this many in all, before the row.
    HtDivisor before_row;
    /// Whether the output leaves parts of many sectors unwritten.
    unsigned has_gaps;
    /// Whether there are inputs after the first, and all are `HT_SPLAT`.
    unsigned has_splat_factors;
    /// An `HtAccess` for each operand.
    unsigned access[HT_OPERANDS];
    /// Of the inputs that can be `HT_SHIFTED`.
    HtSpan span[2];
    HtDirectAxis axis[HT_MAX_RANK];
} HtDirectPlan;

/// Axis numbers plus one, four bits each, the first in the lowest bits.
typedef unsigned HtAxisList;

typedef struct HtTileAxis {
    long long stride[HT_OPERANDS];
    /// The boxes along this axis.
    HtDivisor boxes;
    /// The most indices that a box holds, its halo included.
    HtDivisor extent;
    unsigned length;
    /// The distance between boxes.
    unsigned step;
    /// No box spans this index, at which a roll wraps; `length` if there is none.
    unsigned seam;
    unsigned boxes_before_seam;
    /// How many boxes lie on both sides of the seam, and so are numbered twice.
    unsigned boxes_on_seam;
    /// Whether the axis is whole in every box and its roll is applied inside the box.
    unsigned wraps;
    unsigned shift[HT_INPUTS];
    /// The stride in shared memory, which equals the input's modulo 16.
    int pitch[HT_INPUTS];
} HtTileAxis;

/// How one input is staged. Places are offsets into shared memory.
typedef struct HtTileInput {
    HtSpan span;
    /// The axes along which one run of the input lies.
    HtAxisList run_axes;
    /// The axes that number the runs.
    HtAxisList row_axes;
    unsigned runs;
    HtDivisor chunks_per_run;
    /// The place of the box's first element, if its address is a multiple of 16.
    unsigned origin;
    unsigned swizzle;
    /// The place of an `HtInputRun` for each run of the input.
    unsigned run_table;
    /// The place of an `unsigned short` for each run of the output: where it starts in this input.
    unsigned start_table;
    /// The place of the gather table: the offsets of a chunk's elements, for each phase.
    unsigned gather_table;
    /// The pitch of the output's top axis.
    int top_pitch;
    /// The pitch of axis 0.
    int lead_pitch;
    unsigned element_bytes;
    /// An `HtAccess`. Vectors that turn out to be misaligned are gathered like `HT_EACH`.
    unsigned access;
    unsigned padding;
} HtTileInput;

/// A run of the output is its whole inner axes times a stretch of the next, its top axis.
typedef struct HtTilePlan {
    unsigned inputs;
    /// Every axis, in the order in which boxes are numbered.
    HtAxisList grid_axes;
    HtAxisList inner_axes;
    /// The axes that number the output's runs.
    HtAxisList row_axes;
    unsigned top_axis;
    /// The most runs that any operand has.
    unsigned most_runs;
    /// As in `HtDirectPlan`.
    unsigned has_splat_factors;
    /// The elements in the inner axes.
    HtDivisor inner;
    /// Whether a box also stages the indices of the top axis just before its own, and so can write
    /// from one sector boundary to the next.
    unsigned halo;
    /// The phases at the start of a long inner axis that share the gather table's first row.
    unsigned plain_phases;
    unsigned runs;
    HtDivisor chunks_per_run;
    /// The distance between the elements of a chunk where the output has gaps; otherwise 0.
    unsigned spread;
    /// The place of an `HtOutputRun` for each run of the output.
    unsigned run_table;
    /// For a pad: the phases that come from the input. The rest get the fill value. 0 and 0 otherwise.
    unsigned kept_begin;
    unsigned kept_end;
    HtTileInput input[HT_INPUTS];
    HtTileAxis axis[HT_MAX_RANK];
} HtTilePlan;

/// The aligned chunks that cover one run of an input.
typedef struct HtInputRun {
    unsigned long long address;
    unsigned place;
    unsigned chunks;
} HtInputRun;

/// The elements `max(first, 0)..end` of one run of the output; element `first` starts a sector.
typedef struct HtOutputRun {
    unsigned long long address;
    int first;
    int end;
} HtOutputRun;

/// The addresses of one operation's operands. Index operations put their error flag last.
typedef struct HtOperands {
    unsigned long long address[HT_OPERANDS];
} HtOperands;

typedef struct HtDirect {
    unsigned long long threads;
    HtOperands operands;
    HtFormula formula;
    HtDirectPlan plan;
} HtDirect;

typedef struct HtTile {
    unsigned long long threads;
    HtOperands operands;
    HtFormula formula;
    HtTilePlan plan;
} HtTile;

typedef struct HtMember {
    HtOperands operands;
    /// Its first block in each round.
    unsigned first_slot;
    unsigned blocks;
    /// The word at which its formula stands, followed by its plan less the axes not in use.
    unsigned recipe;
    unsigned tiled;
} HtMember;

/// Several operations in one launch. The grid is `1 << round_shift` rounds, each with an even share
/// of every member's blocks, so that members that write neighbouring bytes do so at the same time.
typedef struct HtMany {
    unsigned members;
    unsigned round_shift;
    /// The blocks in a round.
    HtDivisor slots;
    unsigned threads;
    /// The `HtMember`s, then their recipes.
    unsigned long long words[HT_MANY_WORDS];
} HtMany;

/// Where one column's elements lie. Address 0 stands for the fill value.
typedef struct HtColumn {
    unsigned long long address;
    long long stride;
} HtColumn;

typedef struct HtWeave {
    unsigned threads;
    unsigned element_bytes;
    unsigned elements;
    unsigned rows;
    HtDivisor columns;
    unsigned padding;
    unsigned long long output;
    HtFormula formula;
    HtColumn column[HT_MAX_COLUMNS];
} HtWeave;

typedef struct HtGeneral {
    HtDescriptor output;
    HtDescriptor input;
    unsigned long long element_bytes;
    unsigned blocks;
    unsigned threads;
} HtGeneral;

#endif
