//! The numbers that differ between families of devices.

mod costs;
mod habits;
mod text;

pub(super) use costs::{Costs, Instructions};
use habits::Habits;
use kernels_hip::{Formula, HT_E4M3, HT_E4M3FNUZ, HT_E5M2, HT_E5M2FNUZ, HtType};

/// The planner's numbers for one family.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub name: &'static str,
    pub direct_threads: u32,
    /// The block sizes that the tile kernel chooses from.
    pub tile_threads: &'static [u32],
    /// The most shared memory that a block may take.
    pub shared_bytes: usize,
    /// What the device allows a block at most, whatever the table. Only a row gather takes more than `shared_bytes`.
    pub block_shared_bytes: usize,
    /// A block may ask for this much shared memory without needing it; 0 if it may not. Fewer blocks then run at
    /// once, and device memory sees their accesses in better order.
    pub roomy_bytes: usize,
    /// An output no larger than this takes less time than its launch, and goes to the direct kernel.
    pub small_bytes: usize,
    /// The last cache before device memory: the L2, or the Infinity Cache of a card that has one.
    pub cache_bytes: usize,
    pub units: Units,
    /// The threads that run in step, so that all pay for a branch that one takes.
    pub wave: usize,
    /// The 4-byte banks of shared memory.
    pub banks: usize,
    /// A 16-byte read of shared memory is served a few lanes at a time, which on AMD are not neighbours. This lists
    /// the groups of four lanes in the order in which they are served.
    pub wide_read_order: [usize; 8],
    /// The registers that a formula's kernels take, which limit how many blocks run at once.
    pub registers: fn(Formula) -> Registers,
    /// The types that are converted in software.
    pub emulated_types: &'static [HtType],
    pub habits: Habits,
    pub costs: Costs,
    pub instructions: Instructions,
    /// How many units the card had that the latencies among the costs are for.
    pub costed_units: usize,
    /// How many launches of a problem's size share the grid, and the cache.
    pub fellows: usize,
}

/// The registers of one thread, in each of a formula's kernels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Registers {
    pub direct: usize,
    pub tile: usize,
}

/// The compute units, and what each can hold at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Units {
    /// A device reports its own, which replaces the table's.
    pub count: usize,
    pub threads: usize,
    pub registers: usize,
    pub shared_bytes: usize,
    /// What the runtime takes of that shared memory for each block.
    pub reserved_bytes: usize,
}

const IN_ORDER: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// Measured on an H100 and an H200.
const NVIDIA: Tuning = Tuning {
    name: "nvidia",
    direct_threads: 256,
    tile_threads: &[128, 256],
    shared_bytes: 48 << 10,
    block_shared_bytes: 48 << 10,
    roomy_bytes: 38 << 10,
    cache_bytes: 48 << 20,
    small_bytes: 128 << 10,
    units: Units {
        count: 132,
        threads: 2048,
        registers: 64 << 10,
        shared_bytes: 228 << 10,
        reserved_bytes: 1 << 10,
    },
    wave: 32,
    banks: 32,
    wide_read_order: IN_ORDER,
    registers: sm_90_registers,
    emulated_types: &[HT_E4M3FNUZ, HT_E5M2FNUZ],
    habits: Habits::PLAIN,
    costs: Costs::H200,
    instructions: Instructions::H200,
    costed_units: 132,
    fellows: 1,
};

/// What `nvcc -Xptxas -v` gave for the kernels that the costs were fitted to, rounded up to a multiple of 8.
fn sm_90_registers(formula: Formula) -> Registers {
    let (direct, tile) = match formula {
        Formula::Move(_) | Formula::Blend(2..) | Formula::Cast(..8, 8) => (32, 32),
        Formula::Blend(_) => (48, 64),
        Formula::Cast(1 | 2, 1) => (64, 48),
        Formula::Cast(_, 1) => (40, 48),
        Formula::Cast(_, 2 | 4) => (40, 40),
        Formula::Cast(..) => (40, 32),
    };
    Registers { direct, tile }
}

/// Reasoned, for CDNA 2 and 3: at least three blocks share a compute unit's 64 KB, and each has a wave on every SIMD.
/// That leaves room for the tables beside a tile of 16 KB. The costs are the H200's, and so are the kernels' registers
/// that they were fitted with.
const CDNA: Tuning = Tuning {
    name: "cdna",
    tile_threads: &[256],
    shared_bytes: 21 << 10,
    roomy_bytes: 0,
    cache_bytes: 256 << 20,
    units: Units {
        count: 304,
        threads: 2048,
        registers: 128 << 10,
        shared_bytes: 64 << 10,
        reserved_bytes: 0,
    },
    costed_units: 304,
    wave: 64,
    wide_read_order: [0, 5, 1, 4, 2, 7, 3, 6],
    emulated_types: &[HT_E4M3, HT_E5M2, HT_E4M3FNUZ, HT_E5M2FNUZ],
    habits: Habits::CDNA,
    // AMD's kernels cannot prefetch a sector that they write in part. Without that, an H200 takes nearly twice as
    // long over such sectors.
    // An MI355X has fewer instructions for each byte, and a wave's scattered loads are served a few lanes at a time.
    costs: Costs {
        split_sector: 2.0 * Costs::H200.split_sector,
        scattered_line: 2.0 * Costs::H200.scattered_line,
        instruction: 0.22,
        ..Costs::H200
    },
    // Counted on an emulated `gfx942`, where a wave's way through the phases is mostly scalar instructions.
    instructions: Instructions { tile_thread: 170.0, ..Instructions::H200 },
    ..NVIDIA
};

/// Reasoned, for Vega and CDNA 1: half the registers, and no Infinity Cache.
const VEGA: Tuning = Tuning {
    name: "vega",
    cache_bytes: 4 << 20,
    units: Units { count: 60, registers: 64 << 10, ..CDNA.units },
    habits: Habits::VEGA,
    ..CDNA
};

/// Reasoned: 160 KB in 64 banks.
const CDNA4: Tuning = Tuning {
    name: "cdna4",
    shared_bytes: 40 << 10,
    units: Units { count: 256, shared_bytes: 160 << 10, ..CDNA.units },
    costed_units: 256,
    banks: 64,
    wide_read_order: [0, 3, 5, 6, 1, 2, 4, 7],
    ..CDNA
};

/// Reasoned, for RDNA 1 to 3.5. A unit is a work-group processor. Each has about the share of bandwidth that a unit
/// of an H100 has, so NVIDIA's latencies hold for a card with 132 of them.
const RDNA: Tuning = Tuning {
    name: "rdna",
    tile_threads: &[128, 256],
    cache_bytes: 96 << 20,
    units: Units { count: 132, shared_bytes: 128 << 10, ..CDNA.units },
    costed_units: 132,
    wave: 32,
    habits: Habits::RDNA,
    ..CDNA
};

/// Reasoned: as RDNA 3, but neighbouring lanes are served together.
const RDNA4: Tuning = Tuning { name: "rdna4", cache_bytes: 64 << 20, wide_read_order: IN_ORDER, ..RDNA };

/// Reasoned, for `gfx1250`: RDNA 4's waves, with room for eight large tiles in a unit's 320 KB. Its cache and its
/// units' share of the bandwidth are taken to be CDNA 4's.
const MI450: Tuning = Tuning {
    name: "mi450",
    shared_bytes: 40 << 10,
    cache_bytes: CDNA4.cache_bytes,
    units: Units { shared_bytes: 320 << 10, ..CDNA4.units },
    costed_units: CDNA4.costed_units,
    ..RDNA4
};

/// Reasoned: a block is one loop, a tile stays in the first-level cache, and instructions are what costs.
const CPU: Tuning = Tuning {
    name: "cpu",
    tile_threads: &[1],
    shared_bytes: 40 << 10,
    roomy_bytes: 0,
    cache_bytes: 3 << 20,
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
        instruction_latency: 0.0,
        ..Costs::H200
    },
    ..NVIDIA
};

impl Tuning {
    pub const ALL: [Self; 8] = [CDNA, CDNA4, VEGA, RDNA, RDNA4, MI450, NVIDIA, CPU];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tuning| tuning.name == name)
    }

    /// Whether a block's threads run one after another, as on the CPU device.
    pub fn is_serial(&self) -> bool {
        self.tile_threads == CPU.tile_threads
    }

    /// The numbers for launches that are batched. All have one block size, and each block first has to find
    /// its plan, which favours large blocks. The batch is as large as `fellows` such launches.
    pub fn for_members(&self, fellows: usize) -> Self {
        const SEARCH_INSTRUCTIONS: f32 = 100.0;
        let mut tuning = Self {
            tile_threads: &self.tile_threads[self.tile_threads.len() - 1..],
            roomy_bytes: 0,
            small_bytes: (self.small_bytes / fellows).max(self.small_bytes / 8),
            fellows,
            ..*self
        };
        // A member's blocks are spread over the grid.
        tuning.habits.dies = 1;
        // The search waits for the arguments, much as the kernel then waits for its loads.
        tuning.costs.latency *= 2.0;
        tuning.instructions.direct_vector += SEARCH_INSTRUCTIONS;
        tuning.instructions.tile_thread += SEARCH_INSTRUCTIONS;
        tuning
    }

    /// The table of a device's family, with its own count of units and its own cache.
    pub fn for_device(architecture: &str, count: usize) -> Self {
        let family = match architecture.strip_prefix("gfx") {
            Some("900" | "902" | "906" | "908" | "909" | "90c") => VEGA,
            Some(number) if number.starts_with("95") => CDNA4,
            Some(number) if number.starts_with('9') => CDNA,
            Some(number) if number.starts_with("10") || number.starts_with("11") => RDNA,
            Some(number) if number.starts_with("125") => MI450,
            Some(_) => RDNA4,
            None if kernels_hip::is_nvidia(architecture) => NVIDIA,
            None => CPU,
        };
        // HIP reports only the L2. These are the sizes of each chip's largest card.
        let cache_bytes = match architecture {
            "gfx1030" => 128 << 20,
            "gfx1031" | "gfx1100" => 96 << 20,
            "gfx1101" => 64 << 20,
            "gfx1032" | "gfx1102" | "gfx1151" | "gfx1200" => 32 << 20,
            "gfx1034" => 16 << 20,
            "gfx908" | "gfx90a" => 8 << 20,
            // RDNA 1, and the smaller integrated GPUs, have no Infinity Cache.
            _ if family.name == RDNA.name => 4 << 20,
            _ => family.cache_bytes,
        };
        // A part of a card, or an MI300A, has fewer dies.
        let dies = match architecture {
            "gfx942" | "gfx950" => (count * family.habits.dies / family.units.count).max(1),
            _ => 1,
        };
        let habits = Habits { dies, ..family.habits };
        Self { units: Units { count: count.max(1), ..family.units }, cache_bytes, habits, ..family }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_gets_its_family_and_its_own_cache() {
        for (architecture, family, cache_megabytes) in [
            ("gfx906", "vega", 4),
            ("gfx90a", "cdna", 8),
            ("gfx942", "cdna", 256),
            ("gfx950", "cdna4", 256),
            ("gfx1036", "rdna", 4),
            ("gfx1100", "rdna", 96),
            ("gfx1201", "rdna4", 64),
            ("gfx1250", "mi450", 256),
            ("sm_90", "nvidia", 48),
        ] {
            let Tuning { name, cache_bytes, units, .. } = Tuning::for_device(architecture, 38);
            assert_eq!(
                (name, cache_bytes >> 20, units.count),
                (family, cache_megabytes, 38),
                "{architecture}"
            );
        }
    }

    #[test]
    fn every_tuning_is_within_what_the_kernels_can_do() {
        for Tuning { name, direct_threads, tile_threads, shared_bytes, .. } in Tuning::ALL {
            for threads in tile_threads.iter().chain([&direct_threads]) {
                assert!(threads.is_power_of_two() && *threads <= kernels_hip::HT_MAX_THREADS, "{name}");
            }
            assert!(shared_bytes <= 1 << u16::BITS, "{name}: offsets in a tile have 16 bits");
        }
    }
}
