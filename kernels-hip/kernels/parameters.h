// The arguments of the kernels. The Rust side is generated from this file by ci/bindings.sh.
//
// Strides count bytes, and axes go from the output's fastest to its slowest. An offset counts bytes from the start
// of shared memory. docs/architecture.md has a glossary. No struct has padding.
// Each kernel is told its block size, because where AMD's runtime keeps it depends on the version.
#ifndef HIP_TENSOR_PARAMETERS_H
#define HIP_TENSOR_PARAMETERS_H

#include "descriptor.h"

/// The operands that `HtDirect` and `HtTile` have room for. Operand 0 is the output, and the inputs follow it.
#define HT_OPERANDS 4
#define HT_INPUTS (HT_OPERANDS - 1)
/// The most inputs that the tile kernel can stage, for a formula that brings arguments with room for them.
#define HT_MAX_TILE_INPUTS 12
/// The largest block that any kernel is launched with.
#define HT_MAX_THREADS 256
/// The widest load or store.
#define HT_VECTOR_BYTES 16
/// The unit in which memory is written; writing part of one costs a read.
#define HT_SECTOR_BYTES 32
/// The unit in which memory is cached.
#define HT_LINE_BYTES 128
/// The most that a thread reads of one input at a time.
#define HT_READ_BYTES 32
/// The most elements in a stripe: those that one thread copies into shared memory singly, all in flight at once.
#define HT_STRIPE_ITEMS 8
/// Elements of up to this many bytes are narrow: too slow to access singly, so worth shifting into place in registers.
#define HT_NARROW_WIDTH 2
/// The address bits that the swizzle of a tile changes.
#define HT_SWIZZLE_MASK 0x70
/// What is left of 4 KB of arguments after the header of `HtBatched`.
#define HT_BATCHED_WORDS 508
/// The most parts that one concat takes, and the most layouts among them. Seven layouts fill 4 KB of arguments.
#define HT_CONCAT_SOURCES 32
#define HT_CONCAT_INPUTS 7
/// The longest row that the row gather kernel stages. Its offsets have 16 bits, of which the top one is a mark.
#define HT_GATHERED_ROW_BYTES 0x8000

/// What the kernels ask about a type. Each is a bit of its `HtType`, whose order so means nothing.
typedef enum HtTrait {
    /// Finite, with no negative zero: that code is NaN.
    HT_FNUZ = 0x10,
    HT_FLOAT = 0x20,
} HtTrait;

/// An element's type, but for its width.
typedef enum HtType {
    HT_BOOL,
    HT_UNSIGNED,
    HT_SIGNED,
    /// IEEE binary16, binary32 or binary64, by width.
    HT_IEEE = HT_FLOAT,
    HT_BF16 = HT_FLOAT | 1,
    HT_E4M3 = HT_FLOAT | 2,
    HT_E5M2 = HT_FLOAT | 3,
    HT_E4M3FNUZ = HT_E4M3 | HT_FNUZ,
    HT_E5M2FNUZ = HT_E5M2 | HT_FNUZ,
} HtType;

typedef enum HtOperation {
    /// With no input, a fill.
    HT_COPY,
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
    /// A blend adds `beta * output`.
    HT_ADDS_OUTPUT = 1,
    /// A blend needs what the output holds: to add it, or as its first term.
    HT_READS_OUTPUT = 2,
    HT_SATURATE = 4,
    HT_NEAREST = 8,
    /// Indices have 64 bits, not 32.
    HT_WIDE_INDICES = 16,
    /// An index out of range gives zeros.
    HT_ZERO_STRAYS = 32,
    /// A cast has no product, so a 64-bit integer must not be rounded on its way through f64.
    HT_ROUNDS_ONCE = 64,
    /// Input 1 holds indices into input 0, or into the output.
    HT_INDEXES_INPUT = 128,
    HT_INDEXES_OUTPUT = 256,
    HT_SIGNED_INDICES = 512,
    /// A negative index is treated as one out of range, but is not reported.
    HT_SKIPS_NEGATIVE = 1024,
} HtFlag;

/// What is computed for each element.
typedef struct HtFormula {
    /// By operation. Fill: 16 bytes of the value. Blends: both alphas and beta. Integer casts: the upper bound.
    /// Other casts: alpha. With indices, the last two are the indexed dim's length and stride, and the first is
    /// its shift if it is an input's.
    unsigned long long constant[3];
    /// An `HtOperation`.
    unsigned operation;
    /// A set of `HtFlag`.
    unsigned flags;
    /// The `HtType` of input 0.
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

/// How a thread reaches its items of an operand.
typedef enum HtAccess {
    /// One at a time.
    HT_EACH,
    /// They are packed and aligned.
    HT_VECTOR,
    /// They are all one element.
    HT_SPLAT,
    /// They are packed, forwards or backwards, but not aligned.
    HT_SHIFTED,
    /// They are one element, or two neighbours: the input steps to its next element once in each `period` of the row.
    HT_STEPPED,
} HtAccess;

/// The bytes of an input that may be read, relative to its address.
typedef struct HtSpan {
    long long begin;
    long long end;
} HtSpan;

/// What the direct kernel knows of one operand, besides its strides.
typedef struct HtDirectOperand {
    /// An `HtAccess`. Unless the output's is `HT_VECTOR`, a thread's items lie as far apart as there are vectors in
    /// a row.
    unsigned access;
    /// The low 32 bits of its `HtSpan`, which are enough to tell that an address in the span is not near an end.
    unsigned span_begin;
    unsigned span_end;
} HtDirectOperand;

typedef struct HtDirectAxis {
    long long stride[HT_OPERANDS];
    /// The length; for axis 0, the vectors in a row.
    HtDivisor count;
    /// Index `i` is stored at `(i + shift) % length`.
    unsigned shift[HT_INPUTS];
} HtDirectAxis;

typedef struct HtDirectPlan {
    unsigned rank;
    unsigned inputs;
    unsigned vectors;
    /// The length of axis 0, the row along which the elements of a vector lie.
    unsigned row_length;
    /// The row need not be the output's innermost axis. This is the elements in the axes that lie inside it, along
    /// which neighbouring threads go first.
    HtDivisor before_row;
    /// Whether the output leaves parts of many sectors unwritten.
    unsigned has_gaps;
    /// Whether there are inputs after the first, and all are `HT_SPLAT`.
    unsigned has_splat_factors;
    /// The elements of the row to one stride of an input that is `HT_STEPPED`.
    HtDivisor period;
    HtDirectOperand operand[HT_OPERANDS];
    HtDirectAxis axis[HT_MAX_RANK];
} HtDirectPlan;

/// A list of axes in one word. Each takes four bits and is stored plus one, so 0 ends the list: 0x13 is axis 2, then 0.
typedef unsigned HtAxisList;

/// One axis of the output, and the tiles along it.
typedef struct HtTileAxis {
    long long stride;
    /// The distance in the grid between neighbours along this axis.
    HtDivisor grid_stride;
    HtDivisor tiles;
    /// The most indices that a tile holds, its halo included.
    HtDivisor extent;
    unsigned length;
    /// The distance between tiles.
    unsigned step;
    /// No tile spans this index, at which a roll wraps; `length` if there is none.
    unsigned seam;
    unsigned tiles_before_seam;
    /// How many tiles lie on both sides of the seam, and so are numbered twice.
    unsigned tiles_on_seam;
} HtTileAxis;

/// How a block finds its tile, and writes the output's part of it.
///
/// That part is a set of runs, each contiguous. A run is the whole of the inner axes, times a stretch of the next
/// axis, which is the top axis.
typedef struct HtTilePlan {
    unsigned inputs;
    unsigned rank;
    HtAxisList inner_axes;
    /// The axes that number the output's runs.
    HtAxisList row_axes;
    unsigned top_axis;
    /// The bytes in an element of the output, as a power of two.
    unsigned element_shift;
    /// The `HtAccess` of the inputs after the first, if there are any and all have one; otherwise `HT_EACH`.
    unsigned factor_access;
    /// The elements in the inner axes.
    HtDivisor inner;
    /// Whether a tile also stages the indices of the top axis just before its own, and so can write
    /// from one sector boundary to the next.
    unsigned halo;
    /// A phase is the index within the inner axes at which a vector starts. This many, at the start of a long inner
    /// axis, have the same pattern, and share the gather table's first row.
    unsigned plain_phases;
    /// The words in a row of a gather table.
    HtDivisor gather_words;
    /// The elements of a run after which a cyclic input repeats. Only that much of it is staged.
    HtDivisor period;
    HtDivisor runs;
    /// Neighbouring threads take runs this far apart, which can put them on other banks.
    unsigned run_step;
    HtDivisor vectors_per_run;
    /// The distance between the elements of a vector where the output has gaps; otherwise 0.
    unsigned spread;
    /// The offset of an `HtOutputRun` for each run of the output.
    unsigned run_table;
    /// The axis along which the indices lie, after the top axis; `HT_MAX_RANK` if there are none.
    unsigned indexed_axis;
    /// The roll of the indices themselves.
    unsigned index_shift;
    /// Whether to prefetch the sectors at the ends of each run, of which the block writes only a part.
    unsigned prefetches_ends;
    long long index_stride;
    HtTileAxis axis[HT_MAX_RANK];
} HtTilePlan;

typedef struct HtInputAxis {
    long long stride;
    /// A row's or a column's number is read as a digit for each of its axes. This is how many values that digit has.
    HtDivisor count;
    /// The stride in shared memory.
    int pitch;
    /// The input has the output's indices from `begin` on; in a concat, not all of them.
    unsigned begin;
    unsigned length;
    /// A roll is applied either when the tile is staged, as `shift`, or when it is read, as `tile_shift`.
    unsigned shift;
    unsigned tile_shift;
} HtInputAxis;

/// How one input gets into shared memory, and is read from there. Its copies form a table: by vectors, a row is a
/// run and a column is a vector in it; by elements, each cell is a stripe.
typedef struct HtTileInput {
    HtSpan span;
    /// Its index among the operands. In a concat, sources of the same layout may follow it.
    unsigned operand;
    /// The distance in shared memory between those sources.
    unsigned source_pitch;
    unsigned element_bytes;
    /// The axes that number the table's rows, and its columns.
    HtAxisList row_axes;
    HtAxisList column_axes;
    unsigned rows;
    HtDivisor columns;
    /// The axis along which the elements of a stripe lie, and the indices between them. That is 0 by vectors.
    unsigned stripe_axis;
    HtDivisor spread;
    /// The offset of an `HtInputEntry` for each row, and then for each column of stripes.
    unsigned table;
    /// The offset of the tile's first element, before the block adds `HtBounds::misalignment`.
    unsigned origin;
    /// The shift that brings the bits that choose the swizzle down to `HT_SWIZZLE_MASK`.
    unsigned swizzle;
    /// The bit of a vector's number that makes its thread gather the second half first; or 0.
    unsigned swap_bit;
    /// The offset of an `unsigned short` for each run of the output: where it starts in this input.
    unsigned start_table;
    /// The offset of the gather table: the offsets of a vector's elements, for each phase.
    unsigned gather_table;
    /// The pitch of the output's top axis.
    int top_pitch;
    /// The bytes in a period, if the input is cyclic; otherwise 0.
    unsigned period_bytes;
    /// An `HtAccess`, in which `HT_VECTOR` need not be aligned.
    unsigned access;
    HtInputAxis axis[HT_MAX_RANK];
} HtTileInput;

typedef struct HtStretch {
    unsigned start;
    unsigned extent;
} HtStretch;

/// Where a block's tile lies. It stands at the start of shared memory.
typedef struct HtBounds {
    /// The staged indices of each axis.
    HtStretch along[HT_MAX_RANK];
    /// The output's address for the first of them.
    unsigned long long output;
    /// The first index of the top axis that is this tile's to write, relative to the first staged one.
    int own_start;
    /// For an input that is staged by vectors: its first element's address, modulo 16.
    unsigned char misalignment[HT_MAX_TILE_INPUTS];
} HtBounds;

/// A row or a column of an input's tile.
typedef struct HtInputEntry {
    unsigned long long address;
    unsigned offset;
    /// By vectors: how many the run has. By elements: a row's count plus a column's is how many indices are left
    /// along the stripe's axis, from the stripe's first element on.
    int count;
} HtInputEntry;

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
    HtTileInput input[HT_INPUTS];
} HtTile;

typedef struct HtConcat {
    unsigned threads;
    /// The vectors of the tile that get the formula's value first; none unless it is a pad.
    unsigned fill_vectors;
    unsigned long long operands[1 + HT_CONCAT_SOURCES];
    HtFormula formula;
    HtTilePlan plan;
    HtTileInput input[HT_CONCAT_INPUTS];
} HtConcat;

/// A select along the rows of a matrix, all of which are whole aligned vectors.
typedef struct HtRowGather {
    HtOperands operands;
    HtFormula formula;
    long long output_stride;
    long long input_stride;
    long long index_stride;
    /// The vectors in a row.
    HtDivisor output_vectors;
    HtDivisor input_vectors;
    unsigned rows;
    unsigned rows_per_block;
    unsigned indices;
    /// The offset of an `unsigned short` for each index: where its element lies in a row.
    unsigned table;
    unsigned element_bytes;
    unsigned threads;
} HtRowGather;

/// One operation in a batched launch. It is cut short after the operands that the launch needs.
typedef struct HtMember {
    /// Its first block in each round.
    unsigned first_slot;
    /// The word at which its `HtRecipe` stands.
    unsigned recipe;
    HtOperands operands;
} HtMember;

/// What members that are alike share. Their plan follows it, less the axes not in use.
typedef struct HtRecipe {
    HtFormula formula;
    unsigned blocks;
    /// For the tile kernel: how many words after the plan's start its input stands. Otherwise 0.
    unsigned tile_input;
} HtRecipe;

/// Several operations in one launch. The grid is `1 << round_shift` rounds, each with an even share
/// of every member's blocks, so that members that write neighbouring bytes do so at the same time.
typedef struct HtBatched {
    unsigned short members;
    /// The distance between them.
    unsigned short member_words;
    unsigned round_shift;
    /// The blocks in a round.
    HtDivisor slots;
    unsigned threads;
    /// The direct kernel's blocks that one block does in turn, having found its member once.
    unsigned turns;
    /// The bytes in an element of each member's first input.
    unsigned element_bytes;
    /// The `HtMember`s, then their recipes.
    unsigned long long words[HT_BATCHED_WORDS];
} HtBatched;

typedef struct HtGeneral {
    HtDescriptor output;
    HtDescriptor input;
    unsigned long long element_bytes;
    unsigned blocks;
    unsigned threads;
} HtGeneral;

#endif
