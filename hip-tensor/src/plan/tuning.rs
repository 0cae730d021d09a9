//! The numbers that differ between families of devices.

use kernels_hip::{Formula, HT_E4M3FNUZ, HT_E5M2FNUZ, HtType};

/// The planner's numbers for one family.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub name: &'static str,
    pub direct_threads: u32,
    /// The block sizes that the tile kernel chooses from.
    pub tile_threads: &'static [u32],
    /// The most shared memory that a block may take.
    pub shared_bytes: usize,
    /// What a block may take without needing it, so that fewer run at once and memory keeps more order; or 0.
    pub roomy_bytes: usize,
    /// An output no larger than this takes less time than its launch, and goes to the direct kernel.
    pub small_bytes: usize,
    /// What can be read twice, with as much written in between, and come from the cache the second time.
    pub cache_bytes: usize,
    /// The narrowest copy to shared memory that a thread need not wait for.
    pub asynchronous_bytes: usize,
    pub units: Units,
    /// The 4-byte banks of shared memory.
    pub banks: usize,
    /// For 16-byte reads of shared memory: the groups of four lanes, in an order in which those that are
    /// served together are neighbours.
    pub wide_read_order: [usize; 8],
    /// The registers that a formula's kernels take, which limit how many blocks run at once.
    pub registers: fn(Formula) -> Registers,
    /// The types that are converted in software.
    pub emulated_types: &'static [HtType],
    pub sharing: Sharing,
    pub costs: Costs,
}

/// The registers of one thread, in each of a formula's kernels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Registers {
    pub direct: usize,
    pub tile: usize,
}

/// For launches that are batched.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sharing {
    /// A member with more blocks takes longer than its launch.
    pub slight_blocks: u32,
    /// Arithmetic is slower among other members, which costs more than a launch from this many blocks on.
    pub lone_blocks: u32,
    /// A round has at least this many blocks for each member, of which at most one is idle.
    pub blocks_per_share: u32,
    /// The most blocks of the direct kernel that one block does.
    pub most_turns: u32,
    /// Blocks take turns only as far as leaves enough of them to fill the device this often.
    pub least_fillings: u32,
}

/// The compute units, and what each can hold at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Units {
    pub count: usize,
    pub threads: usize,
    pub registers: usize,
    pub shared_bytes: usize,
}

/// In bytes of memcpy traffic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Costs {
    /// Starting a run of an input; the same again if that is within a cache line.
    pub input_run: f32,
    /// The same for the output.
    pub output_run: f32,
    /// A wave's load of narrow vectors, for each byte that a thread's lacks of a vector.
    pub narrow_load: f32,
    /// A run that no other block continues soon.
    pub lone_run: f32,
    /// A byte that is fetched with such a run, and is not part of it.
    pub wasted_byte: f32,
    /// What that byte costs besides, where the run is continued only long after.
    pub lost_byte: f32,
    /// A byte that shares a granule with a run.
    pub granule_byte: f32,
    /// A byte that is read again, from the cache.
    pub repeated_byte: f32,
    /// A byte of the output that is fetched ahead, for each vector that its thread has to write.
    pub held_byte: f32,
    /// Any byte, where the whole operation fits in the cache.
    pub cached_byte: f32,
    /// A sector of which a block writes only a part.
    pub split_sector: f32,
    /// A sector that a block writes whole, but in two stores.
    pub inner_split: f32,
    /// How much dearer each byte is, for each 256 KB that a unit's blocks move: more in flight keeps less order.
    pub crowding: f32,
    /// One instruction of one thread.
    pub instruction: f32,
    /// One pass of 32 threads over the banks of shared memory.
    pub bank_pass: f32,
    /// Each cache line that 32 threads read an element at a time.
    pub scattered_line: f32,
    /// The same for a load of their stripes, whose lines are seldom in the first-level cache.
    pub stripe_line: f32,
    /// Each sector of such a load.
    pub stripe_sector: f32,
    /// Each sector that they write an element at a time.
    pub scattered_sector: f32,
    /// One thread's look-up of a run, and its access to device memory.
    pub vector: f32,
    /// The life of a block that does nothing but wait for memory.
    pub latency: f32,
    /// What a tile's barriers add to that life.
    pub tile_latency: f32,
    /// What waiting for an index adds.
    pub index_latency: f32,
    /// What each vector of a thread adds, where it is read from the output.
    pub output_latency: f32,
    /// What each axis adds to that life, while the tile's runs are listed.
    pub axis_latency: f32,
    /// What each stripe that a thread waits for adds.
    pub stripe_latency: f32,
    /// What each instruction of a thread adds to that life.
    pub instruction_latency: f32,
    pub instructions: Instructions,
}

/// How many a thread runs for each step of a kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instructions {
    /// Finding its member, in a batched launch.
    pub member: f32,
    pub direct_vector: f32,
    pub direct_axis: f32,
    /// A misaligned vector.
    pub shifted: f32,
    /// An element that is loaded or stored on its own.
    pub scattered: f32,
    /// Passing through the tile kernel's phases.
    pub tile_thread: f32,
    /// An entry of a table, and each of its digits.
    pub entry: f32,
    pub digit: f32,
    pub staged_vector: f32,
    pub stripe: f32,
    pub packed_stripe: f32,
    pub stored_vector: f32,
    /// A vector's share of one tile, and each element of it that is gathered.
    pub read: f32,
    pub gathered: f32,
    /// A vector that is not merely moved, and each of its elements.
    pub computed_vector: f32,
    pub computed_item: f32,
    /// Such an element, where it is of an emulated type or goes through f64.
    pub emulated_item: f32,
}

const IN_ORDER: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// Measured on an H100. The costs were fitted to the times of some 40 candidate plans of over 2,000 cases,
/// so that the cheapest is as near the fastest as can be.
const H100: Tuning = Tuning {
    name: "nvidia",
    direct_threads: 256,
    tile_threads: &[128, 256],
    shared_bytes: 48 << 10,
    roomy_bytes: 38 << 10,
    cache_bytes: 16 << 20,
    small_bytes: 128 << 10,
    asynchronous_bytes: 4,
    units: Units { count: 132, threads: 2048, registers: 64 << 10, shared_bytes: 228 << 10 },
    banks: 32,
    wide_read_order: IN_ORDER,
    registers: sm_90_registers,
    emulated_types: &[HT_E4M3FNUZ, HT_E5M2FNUZ],
    sharing: Sharing {
        slight_blocks: 512,
        lone_blocks: 4096,
        blocks_per_share: 32,
        most_turns: 4,
        least_fillings: 8,
    },
    costs: H100_COSTS,
};

/// From `nvcc -Xptxas -v`, rounded up to the 8 in which they are handed out.
fn sm_90_registers(formula: Formula) -> Registers {
    let (direct, tile) = match formula {
        Formula::Move(_) | Formula::Blend(2..) | Formula::Cast(..8, 8) => (32, 32),
        Formula::Blend(_) => (48, 64),
        Formula::Cast(1 | 2, 1) => (64, 64),
        Formula::Cast(_, 1) => (40, 64),
        Formula::Cast(_, 2) => (40, 40),
        Formula::Cast(..) => (40, 32),
    };
    Registers { direct, tile }
}

const H100_COSTS: Costs = Costs {
    input_run: 9.4,
    output_run: 4.3,
    narrow_load: 3.5,
    lone_run: 1.2,
    wasted_byte: 0.037,
    lost_byte: 0.083,
    granule_byte: 0.014,
    repeated_byte: 0.057,
    held_byte: 0.026,
    cached_byte: 0.56,
    split_sector: 91.0,
    inner_split: 8.7,
    crowding: 0.049,
    instruction: 0.13,
    bank_pass: 13.0,
    scattered_line: 13.0,
    stripe_line: 11.0,
    stripe_sector: 3.2,
    scattered_sector: 33.0,
    vector: 2.8,
    latency: 3.3e6,
    tile_latency: 8.7e5,
    index_latency: 2.3e6,
    output_latency: 9.6e5,
    axis_latency: 2.9e5,
    stripe_latency: 5.4e5,
    instruction_latency: 1.7e4,
    instructions: Instructions {
        member: 0.0,
        direct_vector: 22.0,
        direct_axis: 36.0,
        shifted: 17.0,
        scattered: 5.1,
        tile_thread: 110.0,
        entry: 110.0,
        digit: 18.0,
        staged_vector: 17.0,
        stripe: 140.0,
        packed_stripe: 79.0,
        stored_vector: 52.0,
        read: 13.0,
        gathered: 4.6,
        computed_vector: 15.0,
        computed_item: 7.9,
        emulated_item: 12.0,
    },
};

static NVIDIA: Tuning = H100;

/// Reasoned, for Vega and CDNA 1 to 3: four blocks share a compute unit's 64 KB, and each has a wave on every
/// SIMD. The costs are the H100's.
const CDNA3: Tuning = Tuning {
    name: "cdna",
    tile_threads: &[256],
    shared_bytes: 16 << 10,
    roomy_bytes: 0,
    cache_bytes: 4 << 20,
    asynchronous_bytes: usize::MAX,
    units: Units { count: 304, threads: 2048, registers: 128 << 10, shared_bytes: 64 << 10 },
    wide_read_order: [0, 5, 1, 4, 2, 7, 3, 6],
    ..H100
};

static CDNA: Tuning = CDNA3;

/// Reasoned: 160 KB in 64 banks.
static CDNA4: Tuning = Tuning {
    name: "cdna4",
    shared_bytes: 40 << 10,
    units: Units { count: 256, threads: 2048, registers: 128 << 10, shared_bytes: 160 << 10 },
    banks: 64,
    wide_read_order: [0, 3, 5, 6, 1, 2, 4, 7],
    ..CDNA3
};

/// Reasoned, for RDNA 1 to 3.5. A card has about as many work-group processors for each byte a second as the
/// H100 has units, so its count is kept with its costs.
const RDNA3: Tuning = Tuning {
    name: "rdna",
    tile_threads: &[128, 256],
    units: Units { count: 132, threads: 2048, registers: 128 << 10, shared_bytes: 128 << 10 },
    ..CDNA3
};

static RDNA: Tuning = RDNA3;

/// Reasoned: as RDNA 3, but neighbouring lanes are served together.
static RDNA4: Tuning = Tuning { name: "rdna4", wide_read_order: IN_ORDER, ..RDNA3 };

/// Reasoned: a block is one loop, a tile stays in the first-level cache, and instructions are what costs.
static CPU: Tuning = Tuning {
    name: "cpu",
    tile_threads: &[1],
    shared_bytes: 40 << 10,
    roomy_bytes: 0,
    cache_bytes: 1 << 20,
    small_bytes: 1 << 10,
    costs: Costs {
        input_run: 64.0,
        output_run: 64.0,
        held_byte: 0.0,
        crowding: 0.0,
        split_sector: 0.0,
        inner_split: 0.0,
        instruction: 0.6,
        bank_pass: 0.0,
        scattered_line: 64.0,
        stripe_line: 64.0,
        latency: 0.0,
        tile_latency: 0.0,
        index_latency: 0.0,
        output_latency: 0.0,
        axis_latency: 0.0,
        stripe_latency: 0.0,
        instruction_latency: 0.0,
        ..H100_COSTS
    },
    ..H100
};

impl Tuning {
    pub const ALL: [&Self; 6] = [&CDNA, &CDNA4, &RDNA, &RDNA4, &NVIDIA, &CPU];

    /// The numbers for launches that are batched. All have one block size, and each block first has to find
    /// its plan, which favours large blocks.
    pub fn for_members(&self) -> Self {
        let instructions = Instructions { member: 100.0, ..self.costs.instructions };
        let costs = Costs { latency: 2.0 * self.costs.latency, instructions, ..self.costs };
        Self {
            tile_threads: &self.tile_threads[self.tile_threads.len() - 1..],
            roomy_bytes: 0,
            costs,
            ..*self
        }
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tuning_is_within_what_the_kernels_can_do() {
        for Tuning { name, direct_threads, tile_threads, shared_bytes, .. } in Tuning::ALL {
            for threads in tile_threads.iter().chain([direct_threads]) {
                assert!(threads.is_power_of_two() && *threads <= kernels_hip::HT_MAX_THREADS, "{name}");
            }
            assert!(*shared_bytes <= 1 << u16::BITS, "{name}: offsets in a tile have 16 bits");
        }
    }
}
