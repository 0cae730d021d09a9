//! Ways of going through memory that help on some cards and not on others. The cost model cannot tell, so each family
//! has them as its published evidence suggests, and `bench --candidates` times the alternatives.

/// None of them changes a tile, a cost or a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Habits {
    /// Whether an output that the cache cannot hold is stored past it. `None` where the kernels cannot.
    pub non_temporal: Option<bool>,
    /// The dies, each with a cache of its own, to which blocks go in turn. Tiles that share cache lines are kept on one.
    pub dies: usize,
    /// Rows of an input that are a multiple of this many bytes apart crowd into a few channels of memory, so the tiles
    /// of such a transpose are taken diagonally. 0 turns that off.
    pub crowding_stride: usize,
}

impl Habits {
    /// Measured: on an H100 no hint or other order gains more than 1%.
    pub(super) const PLAIN: Self = Self { non_temporal: None, dies: 1, crowding_stride: 0 };
    /// Others have measured 3 to 23% for non-temporal stores on an MI300X, and 19% on an MI250X. AMD warns of strides
    /// that are multiples of 512 bytes.
    pub(super) const CDNA: Self = Self { non_temporal: Some(true), dies: 8, crowding_stride: 512 };
    /// Others have measured 14% on a `gfx1151` for avoiding strides of 4,096 bytes.
    pub(super) const RDNA: Self = Self { non_temporal: Some(false), dies: 1, crowding_stride: 4096 };
    pub(super) const VEGA: Self = Self { non_temporal: Some(false), ..Self::PLAIN };

    /// These, with each in turn the other way.
    pub fn alternatives(self) -> [Self; 3] {
        [
            Self { non_temporal: self.non_temporal.map(|is_on| !is_on), ..self },
            Self { dies: 1, ..self },
            Self {
                crowding_stride: if self.crowding_stride == 0 { Self::CDNA.crowding_stride } else { 0 },
                ..self
            },
        ]
    }
}
