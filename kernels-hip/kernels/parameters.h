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
/// The largest block that a kernel is launched with, unless it says otherwise.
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
/// The shift of a swizzle that changes nothing.
#define HT_NO_SWIZZLE 31
/// This many neighbouring threads can read 16 bytes apart, and each be on another bank.
#define HT_TURN_THREADS 8
/// The neighbouring tiles that one die takes at a time, where they share cache lines.
#define HT_DIE_TILES 16
/// What is left of 4 KB of arguments after the header of `HtBatched`.
#define HT_BATCHED_WORDS 508
/// The bits that number those words.
#define HT_RECIPE_BITS 9
/// The most parts that one concat takes, and the most layouts among them. Seven layouts fill 4 KB of arguments.
#define HT_CONCAT_SOURCES 32
#define HT_CONCAT_INPUTS 7
/// The most parts that one row concat takes, which is what 4 KB of arguments hold.
#define HT_ROW_CONCAT_PARTS 246
/// The largest block of the row gather kernel. Few of its blocks fit on a unit if the rows are long.
#define HT_ROW_GATHER_THREADS 512
/// The indices that one of its threads has in flight.
#define HT_LISTED_INDICES 8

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
    /// A blend is just the sum or the product of two floats.
    HT_UNSCALED = 2048,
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

/// Divides by 2 or more in fewer instructions, if `n * value < 2^32`: the quotient is `n * magic >> 32`.
typedef struct HtShortDivisor {
    unsigned magic;
    unsigned minus_value;
} HtShortDivisor;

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

/// How much is prefetched around an address.
typedef enum HtPrefetch {
    HT_IGNORED,
    HT_BY_LINE,
    HT_BY_SECTOR,
} HtPrefetch;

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
    int stride[HT_OPERANDS];
    /// The length; for axis 0, the vectors in a row.
    HtDivisor count;
    /// Index `i` is stored at `(i + shift) % length`.
    unsigned shift[HT_INPUTS];
} HtDirectAxis;

typedef struct HtDirectPlan {
    unsigned rank;
    unsigned inputs;
    /// The length of axis 0, the row along which the elements of a vector lie.
    unsigned row_length;
    /// The row need not be the output's innermost axis. This is the elements in the axes that lie inside it, along
    /// which neighbouring threads go first.
    HtDivisor before_row;
    /// Whether the output leaves parts of many sectors unwritten.
    unsigned has_gaps;
    /// Whether an axis after the first has a shift.
    unsigned is_rolled;
    /// Whether whole vectors are stored past the caches. Only AMD's kernels can.
    unsigned is_non_temporal;
    /// A cast's scale and bias: how many of them it has, and whether all are `HT_SPLAT`.
    unsigned factors;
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
    HtShortDivisor vectors_per_run;
    /// The offset of an `HtOutputRun` for each run of the output.
    unsigned run_table;
    /// The elements between the starts of neighbouring vectors, and the count that makes a vector whole. Where the
    /// output has gaps these are 1 and 0.
    int column_step;
    int whole_count;
    /// The vectors of all the runs.
    unsigned vectors;
    /// The distance between the elements of a vector where the output has gaps; otherwise 0.
    unsigned spread;
    /// The stride of the output's first axis.
    int element_stride;
    /// The elements in the inner axes; and the same to divide by, if an input has a gather table.
    unsigned inner;
    /// A phase is the index within the inner axes at which a vector starts. This many, at the start of a long inner
    /// axis, have the same pattern, and share the gather table's first row.
    unsigned plain_phases;
    HtShortDivisor phases;
    /// Vectors start only at phases that are a multiple of this power of two, so only those have rows.
    unsigned phase_shift;
    /// The words of a gather table; 0 if no input has one.
    unsigned table_words;
    unsigned inputs;
    /// The `HtAccess` of the inputs after the first, if there are any and all have one; otherwise `HT_EACH`.
    unsigned factor_access;
    unsigned rank;
    HtAxisList inner_axes;
    /// The axes that number the output's runs.
    HtAxisList row_axes;
    unsigned top_axis;
    /// The bytes in an element of the output, as a power of two.
    unsigned element_shift;
    /// Whether a tile also stages the indices of the top axis just before its own, and so can write
    /// from one sector boundary to the next.
    unsigned halo;
    /// The words in a row of a gather table.
    HtDivisor gather_words;
    HtDivisor runs;
    /// Neighbouring threads take runs this far apart, which can put them on other banks.
    unsigned run_step;
    /// 1 if that divides `runs`, so that each lap has to start one run further on; otherwise 0.
    unsigned lap_step;
    /// The axis along which the indices lie, after the top axis; `HT_MAX_RANK` if there are none.
    unsigned indexed_axis;
    /// The roll of the indices themselves.
    unsigned index_shift;
    /// An `HtPrefetch` for the sectors at the ends of each run, of which the block writes only a part.
    unsigned run_ends;
    /// As in `HtDirectPlan`.
    unsigned is_non_temporal;
    /// Blocks go to the dies of a chip in turn. This many, from the first, are renumbered so that each die gets
    /// `HT_DIE_TILES` neighbouring tiles at a time.
    unsigned dealt_blocks;
    HtDivisor dies;
    /// The tiles along this axis are taken diagonally: one further on for each step along the grid's faster axes.
    /// It is `HT_MAX_RANK` if there is none.
    unsigned diagonal_axis;
    int index_stride;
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
    /// The same as `columns`, by vectors.
    HtShortDivisor vectors_per_run;
    /// An `HtAccess`, in which `HT_VECTOR` need not be aligned.
    unsigned access;
    /// The offset of an `unsigned short` for each run of the output: where it starts in this input.
    unsigned start_table;
    /// The pitch of the output's top axis.
    int top_pitch;
    /// The distance between a vector's elements where there are no inner axes, which saves the gather table; or 0.
    int item_pitch;
    /// The shift that brings the bits that choose the swizzle down to `HT_SWIZZLE_MASK`.
    unsigned swizzle;
    /// 3 if threads gather the four quarters of their vectors in different orders, and so from other banks; or 0.
    unsigned short turn_mask;
    /// Rows may be staged in groups of a thread's items, with 16 spare bytes after each, which spreads them over the
    /// banks with no swizzle. This is each row's share of them, which the pitch of axis 0 has and `item_pitch` lacks.
    unsigned short skew;
    /// The bytes after which a cyclic input repeats along a run, and all that is staged of it. Otherwise zeros.
    HtShortDivisor period;
    /// The offset of the gather table: the offsets of a vector's elements, for each phase.
    unsigned gather_table;
    /// The offset of the tile's first element, before the block adds `HtBounds::misalignment`.
    unsigned origin;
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
    unsigned threads;
    unsigned vectors;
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

/// One of the matrices that stand side by side in a row concat.
typedef struct HtRowPart {
    unsigned long long address;
    int stride;
    /// The byte of the output's row at which it begins.
    unsigned begin;
} HtRowPart;

/// All lengths along a row count bytes. The parts are copied to the start of shared memory.
typedef struct HtRowConcat {
    unsigned long long output;
    long long output_stride;
    HtFormula formula;
    unsigned threads;
    unsigned element_bytes;
    unsigned rows;
    unsigned parts;
    /// Where the last part ends. A pad's border follows.
    unsigned parts_end;
    unsigned tile_rows;
    HtDivisor tiles_per_row;
    /// The distance between those tiles, and what each stages before its own start.
    unsigned step;
    unsigned halo;
    /// The most columns that a tile has of the parts.
    HtDivisor columns;
    /// How many neighbouring threads stage the same column, as a power of two.
    unsigned lane_shift;
    /// The output's runs in a tile: one for each row, or one of all the rows.
    unsigned runs;
    /// From the start of a run's first row to the end of its last.
    unsigned run_bytes;
    HtDivisor vectors_per_run;
    /// The offsets of the list of columns, and of the tile.
    unsigned table;
    unsigned tile;
    unsigned pitch;
    /// As in `HtConcat`.
    unsigned fill_vectors;
    HtRowPart part[HT_ROW_CONCAT_PARTS];
} HtRowConcat;

/// A select or a scatter along the rows of a matrix. Each index moves a piece, which is a few neighbouring elements, to
/// one of the places of the output's row.
typedef struct HtRowGather {
    HtOperands operands;
    HtFormula formula;
    long long output_stride;
    long long input_stride;
    int index_stride;
    unsigned threads;
    unsigned element_bytes;
    unsigned rows;
    /// The rows that are staged together, and the blocks among which such groups are dealt.
    unsigned group_rows;
    unsigned group_blocks;
    /// One row of the input: its bytes, the aligned vectors that may cover them, and its stride in shared memory.
    unsigned input_bytes;
    HtDivisor input_vectors;
    unsigned pitch;
    unsigned indices;
    /// The elements in a piece, and those from one piece of the input to the next.
    unsigned piece;
    unsigned step;
    unsigned places;
    /// The places that are listed together, and the blocks among which such chunks are dealt.
    unsigned chunk_places;
    HtDivisor chunk_blocks;
    /// The aligned vectors that may cover a chunk of one row.
    HtDivisor output_vectors;
    /// The offset of the table.
    unsigned table;
    /// Whether a block prefetches its next rows.
    unsigned short prefetches;
    /// Whether it is a select from one row, and the table holds elements.
    unsigned short looks_up;
} HtRowGather;

/// One operation in a batched launch. It is cut short after the operands that the launch needs.
typedef struct HtMember {
    /// Its first block in each round; and below that, in `HT_RECIPE_BITS`, the word at which its `HtRecipe` stands.
    unsigned place;
    /// The vectors of a direct plan, or the blocks of a tiled one. Members that differ only in this share a recipe.
    unsigned size;
    HtOperands operands;
} HtMember;

/// What members that are alike share. Their plan follows it, less the axes not in use.
typedef struct HtRecipe {
    HtFormula formula;
    /// How much of a member's size one block takes, as a power of two.
    unsigned block_shift;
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
