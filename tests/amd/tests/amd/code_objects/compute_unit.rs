//! How many blocks fit on a compute unit at once.

use super::metadata::KernelMetadata;

pub struct ComputeUnit {
    /// The fewest blocks at once that we accept.
    pub wanted_blocks: u32,
    pub wave_size: u32,
    simds: u32,
    /// The waves that a SIMD holds at most.
    wave_slots: u32,
    /// The vector registers of a SIMD's lane, and the multiple in which a wave takes them.
    vector_registers: (u32, u32),
    /// Likewise. RDNA has a full set for every wave.
    scalar_registers: Option<(u32, u32)>,
    shared_bytes: usize,
}

/// CDNA 1 too. With half of CDNA 2's registers, it holds half as many blocks of the widest kernels.
const VEGA: ComputeUnit = ComputeUnit {
    wanted_blocks: 2,
    wave_size: 64,
    simds: 4,
    wave_slots: 10,
    vector_registers: (256, 4),
    scalar_registers: Some((800, 16)),
    shared_bytes: 64 << 10,
};

const CDNA2: ComputeUnit =
    ComputeUnit { wanted_blocks: 3, wave_slots: 8, vector_registers: (512, 8), ..VEGA };

const CDNA4: ComputeUnit = ComputeUnit { wanted_blocks: 4, shared_bytes: 160 << 10, ..CDNA2 };

/// A work-group processor, which is what a block runs on and what HIP counts. Some have more registers.
const RDNA: ComputeUnit = ComputeUnit {
    wanted_blocks: 4,
    wave_size: 32,
    simds: 4,
    wave_slots: 16,
    vector_registers: (1024, 16),
    scalar_registers: None,
    shared_bytes: 128 << 10,
};

impl ComputeUnit {
    pub fn of(target: &str) -> Self {
        match target {
            "gfx900" | "gfx906" | "gfx908" | "gfx90c" => VEGA,
            "gfx90a" | "gfx942" => CDNA2,
            "gfx950" => CDNA4,
            "gfx1250" => ComputeUnit { shared_bytes: 320 << 10, ..RDNA },
            _ => RDNA,
        }
    }

    /// The blocks of `threads` threads and `shared_bytes` of dynamic shared memory that it runs at once.
    pub fn blocks(&self, kernel: &KernelMetadata, threads: u32, shared_bytes: usize) -> u32 {
        let waves_within = |(file, multiple): (u32, u32), used: u32| file / used.next_multiple_of(multiple);
        let waves = (self.wave_slots)
            .min(waves_within(self.vector_registers, kernel.vector_registers))
            .min(self.scalar_registers.map_or(u32::MAX, |file| waves_within(file, kernel.scalar_registers)));
        let by_memory = self.shared_bytes / (shared_bytes + kernel.static_shared_bytes).max(1);
        (self.simds * waves / threads.div_ceil(self.wave_size)).min(by_memory as u32)
    }
}
