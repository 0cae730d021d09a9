//! The numbers that differ between families of devices.

/// The planner's numbers for one family.
#[derive(Debug)]
pub(crate) struct Tuning {
    pub name: &'static str,
    pub direct_threads: u32,
    pub tile_threads: u32,
    /// The most shared memory that a block may take.
    pub shared_bytes: usize,
    /// An output no larger than this takes less time than its launch, and goes to the direct kernel.
    pub small_bytes: usize,
    /// The 4-byte banks of shared memory.
    pub banks: usize,
    /// For 16-byte reads of shared memory: the groups of four lanes, in an order in which those that are served
    /// together are neighbours.
    pub wide_read_order: [usize; 8],
    pub costs: Costs,
}

/// In bytes of memcpy traffic.
#[derive(Debug)]
pub(crate) struct Costs {
    /// Starting a run of an input.
    pub input_run: f32,
    /// Starting a run of the output.
    pub output_run: f32,
    /// A byte that is read from the cache.
    pub cached_read: f32,
    /// A sector that two blocks each write a part of.
    pub split_sector: f32,
    /// One instruction of one thread.
    pub instruction: f32,
}

const IN_ORDER: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// Measured on an H100.
static NVIDIA: Tuning = Tuning {
    name: "nvidia",
    direct_threads: 256,
    tile_threads: 128,
    shared_bytes: 48 << 10,
    small_bytes: 256 << 10,
    banks: 32,
    wide_read_order: IN_ORDER,
    costs: GPU_COSTS,
};

const GPU_COSTS: Costs =
    Costs { input_run: 12.0, output_run: 16.0, cached_read: 0.3, split_sector: 100.0, instruction: 0.13 };

/// Reasoned, for Vega and CDNA 1 to 3: four blocks share a compute unit's 64 KB, and each has a wave on every
/// SIMD. The costs are the H100's.
const CDNA3: Tuning = Tuning {
    name: "cdna",
    direct_threads: 256,
    tile_threads: 256,
    shared_bytes: 16 << 10,
    small_bytes: 256 << 10,
    banks: 32,
    wide_read_order: [0, 5, 1, 4, 2, 7, 3, 6],
    costs: GPU_COSTS,
};

static CDNA: Tuning = CDNA3;

/// Reasoned: 160 KB in 64 banks.
static CDNA4: Tuning = Tuning {
    name: "cdna4",
    shared_bytes: 40 << 10,
    banks: 64,
    wide_read_order: [0, 3, 5, 6, 1, 2, 4, 7],
    ..CDNA3
};

/// Reasoned, for RDNA 1 to 3.5: waves of 32.
static RDNA: Tuning = Tuning { name: "rdna", tile_threads: 128, ..CDNA3 };

/// Reasoned: as RDNA, but neighbouring lanes are served together.
static RDNA4: Tuning = Tuning { name: "rdna4", tile_threads: 128, wide_read_order: IN_ORDER, ..CDNA3 };

/// Reasoned: a box stays in the first-level cache, and instructions are what costs.
static CPU: Tuning = Tuning {
    name: "cpu",
    direct_threads: 256,
    tile_threads: 1,
    shared_bytes: 40 << 10,
    small_bytes: 1 << 10,
    banks: 32,
    wide_read_order: IN_ORDER,
    costs: Costs { input_run: 64.0, output_run: 64.0, cached_read: 0.3, split_sector: 0.0, instruction: 0.6 },
};

impl Tuning {
    pub const ALL: [&Self; 6] = [&CDNA, &CDNA4, &RDNA, &RDNA4, &NVIDIA, &CPU];

    pub fn for_architecture(architecture: &str) -> &'static Self {
        match architecture.strip_prefix("gfx") {
            Some(number) if number.starts_with("95") => &CDNA4,
            Some(number) if number.starts_with('9') => &CDNA,
            Some(number) if number.starts_with("10") || number.starts_with("11") => &RDNA,
            Some(_) => &RDNA4,
            None if kernels_hip::is_nvidia(architecture) => &NVIDIA,
            None => &CPU,
        }
    }
}
