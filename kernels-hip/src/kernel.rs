//! The kernels that every code object holds.

use crate::{
    HT_READ_BYTES, HT_VECTOR_BYTES, HtBatched, HtConcat, HtDirect, HtGeneral, HtRowGather, HtSmallBatched,
    HtTile,
};

/// What a kernel computes. Kernels are compiled for each element width in bytes, and branch on the type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Compute {
    /// Copies or fills elements of 1 to 16 bytes.
    Move(u8),
    /// Does arithmetic on elements of 1 to 8 bytes.
    Blend(u8),
    /// Converts from the first width to the second.
    Cast(u8, u8),
}

impl Compute {
    const COUNT: usize = 25;

    /// The bytes in an element of operand 0 (the output), 1 (the first input), and so on.
    pub fn element_bytes(self, operand: usize) -> u32 {
        u32::from(match (self, operand) {
            (Self::Move(width) | Self::Blend(width), _) => width,
            (Self::Cast(_, to), 0) => to,
            (Self::Cast(from, _), 1) => from,
            // The affine cast's scale and bias are f32.
            (Self::Cast(..), _) => 4,
        })
    }

    /// The elements that a thread handles at a time: `ITEMS` in items.h.
    pub fn items(self) -> u32 {
        (HT_VECTOR_BYTES / self.element_bytes(0)).min(HT_READ_BYTES / self.element_bytes(1))
    }

    fn all() -> impl Iterator<Item = Self> {
        let widths = [1, 2, 4, 8];
        let casts = widths.into_iter().flat_map(move |from| widths.map(|to| Self::Cast(from, to)));
        [1, 2, 4, 8, 16].map(Self::Move).into_iter().chain(widths.map(Self::Blend)).chain(casts)
    }

    fn number(self) -> usize {
        let log = |width: u8| width.trailing_zeros() as usize;
        match self {
            Self::Move(width) => log(width),
            Self::Blend(width) => 5 + log(width),
            Self::Cast(from, to) => 9 + 4 * log(from) + log(to),
        }
    }

    fn name(self) -> String {
        match self {
            Self::Move(width) => format!("move_{width}"),
            Self::Blend(width) => format!("blend_{width}"),
            Self::Cast(from, to) => format!("cast_{from}_{to}"),
        }
    }

    /// The name in the families whose casts branch on the source's width.
    fn shared_name(self) -> String {
        match self {
            Self::Cast(_, to) => format!("cast_to_{to}"),
            _ => self.name(),
        }
    }
}

/// What can be launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// Takes [`HtDirect`].
    Direct(Compute),
    /// Takes [`HtTile`].
    Tile(Compute),
    /// Takes [`HtBatched`].
    Batched(Compute),
    /// Takes [`HtSmallBatched`].
    SmallBatched,
    /// Takes [`HtConcat`].
    Concat,
    /// Takes [`HtPick`].
    RowGather,
    /// Takes [`HtGeneral`].
    General,
}

impl Kernel {
    /// Every kernel, in the order of [`Kernel::number`].
    pub fn all() -> impl Iterator<Item = Self> {
        let families = [Self::Direct, Self::Tile, Self::Batched];
        families.into_iter().flat_map(|family| Compute::all().map(family)).chain([
            Self::SmallBatched,
            Self::Concat,
            Self::RowGather,
            Self::General,
        ])
    }

    /// Its place in [`Kernel::all`].
    #[inline]
    pub fn number(self) -> usize {
        match self {
            Self::Direct(compute) => compute.number(),
            Self::Tile(compute) => Compute::COUNT + compute.number(),
            Self::Batched(compute) => 2 * Compute::COUNT + compute.number(),
            Self::SmallBatched => 3 * Compute::COUNT,
            Self::Concat => 3 * Compute::COUNT + 1,
            Self::RowGather => 3 * Compute::COUNT + 2,
            Self::General => 3 * Compute::COUNT + 3,
        }
    }

    /// Its symbol, which the tiled casts to one width share, as do the batched ones.
    pub fn name(self) -> String {
        match self {
            Self::Direct(compute) => format!("direct_{}", compute.name()),
            Self::Tile(compute) => format!("tile_{}", compute.shared_name()),
            Self::Batched(compute) => format!("batched_{}", compute.shared_name()),
            Self::SmallBatched => "small_batched".into(),
            Self::Concat => "concat".into(),
            Self::RowGather => "row_gather".into(),
            Self::General => "general".into(),
        }
    }

    /// About how many registers a thread takes, as compiled for `sm_90`.
    pub fn registers(self) -> usize {
        match self {
            Self::Tile(Compute::Blend(1) | Compute::Cast(_, 1)) | Self::Direct(Compute::Cast(1 | 2, 1)) => 64,
            Self::Direct(Compute::Blend(1)) => 48,
            Self::Tile(Compute::Move(_) | Compute::Blend(2..) | Compute::Cast(_, 4..))
            | Self::Direct(Compute::Move(_) | Compute::Blend(2..) | Compute::Cast(..8, 8))
            | Self::Concat
            | Self::RowGather => 32,
            _ => 40,
        }
    }

    /// The size of its one argument.
    pub fn argument_bytes(self) -> usize {
        match self {
            Self::Direct(_) => size_of::<HtDirect>(),
            Self::Tile(_) => size_of::<HtTile>(),
            Self::Batched(_) => size_of::<HtBatched>(),
            Self::SmallBatched => size_of::<HtSmallBatched>(),
            Self::Concat => size_of::<HtConcat>(),
            Self::RowGather => size_of::<HtRowGather>(),
            Self::General => size_of::<HtGeneral>(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_image_holds_exactly_these_kernels() {
        let image = crate::cpu_image();
        // SAFETY: the image lists `count` kernels with static names.
        let compiled = unsafe { std::slice::from_raw_parts(image.kernels, image.count) };
        let names: std::collections::BTreeSet<_> = Kernel::all().map(Kernel::name).collect();
        assert_eq!(compiled.len(), names.len());
        for (number, kernel) in Kernel::all().enumerate() {
            assert_eq!(kernel.number(), number);
            // SAFETY: as above.
            let named = |name| unsafe { std::ffi::CStr::from_ptr(name) }.to_str() == Ok(&kernel.name());
            let found = compiled.iter().find(|entry| named(entry.name)).expect("it is compiled");
            assert_eq!(found.argument_bytes, kernel.argument_bytes(), "{kernel:?}");
        }
    }
}
