//! The kernels that every code object holds.

use crate::*;

/// One of the formulas of `formulas.h`. Its kernels are compiled for each element width in bytes, and branch on
/// the type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Formula {
    /// Copies or fills elements of 1 to 16 bytes.
    Move(u8),
    /// Does arithmetic on elements of 1 to 8 bytes.
    Blend(u8),
    /// Converts from the first width to the second.
    Cast(u8, u8),
}

impl Formula {
    fn all() -> impl Iterator<Item = Self> {
        let widths = [1, 2, 4, 8];
        let casts = widths.into_iter().flat_map(move |from| widths.map(|to| Self::Cast(from, to)));
        [1, 2, 4, 8, 16].map(Self::Move).into_iter().chain(widths.map(Self::Blend)).chain(casts)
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

/// One expression's program, folded into a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Folded {
    /// A digest of the program.
    pub id: u128,
    /// As in [`HtExpressionHeader`].
    pub thread_rows: u32,
    /// The launches that it can run.
    pub scope: HtScope,
    /// With [`HT_SCOPE_KNOWN`], the way of each operand, from the lowest bits up. See [`HT_WAY_BITS`].
    pub ways: u64,
}

impl Folded {
    /// Those of the common expressions, which a GPU's code object holds.
    pub fn embedded() -> impl Iterator<Item = Self> {
        include_str!("../kernels/expression/common.h").lines().filter_map(|line| {
            let mut arguments = line.strip_prefix("HT_FOLDED(")?.split(", ");
            Some(Self {
                id: u128::from_str_radix(arguments.next()?, 16).ok()?,
                thread_rows: arguments.next()?.parse().ok()?,
                scope: arguments.next()?.parse().ok()?,
                ways: arguments.next()?.parse().ok()?,
            })
        })
    }

    /// The kernels that serve every layout of a program with no reduction, the fastest first.
    pub fn of_map(id: u128) -> [Self; 3] {
        const ALL_BY_VECTORS: u64 = u64::MAX / ((1 << HT_WAY_BITS) - 1) * HT_REACH_VECTORS as u64;
        [(HT_SCOPE_PLAIN, ALL_BY_VECTORS), (HT_SCOPE_PLAIN, 0), (HT_SCOPE_ANY, 0)].map(|(scope, ways)| Self {
            id,
            thread_rows: 0,
            scope,
            ways,
        })
    }

    /// The line that defines it, given its program as a C++ type.
    pub fn definition(self, program: &str) -> String {
        let Self { id, thread_rows, scope, ways } = self;
        format!("HT_FOLDED({id:x}, {thread_rows}, {scope}, {ways}, {program})\n")
    }
}

/// What can be launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// Takes [`HtDirect`].
    Direct(Formula),
    /// Takes [`HtTile`].
    Tile(Formula),
    /// Takes [`HtBatched`].
    Batched(Formula),
    /// Takes [`HtConcat`].
    Concat,
    /// Takes [`HtRowConcat`].
    RowConcat,
    /// Takes [`HtRowGather`].
    RowGather,
    /// Takes [`HtGeneral`].
    General,
    /// Takes [`HtExpression`].
    Expression,
    /// Takes [`HtLongExpression`].
    WideExpression,
    /// Takes [`HtShortExpression`], or [`HtExpression`] where it was compiled at run time.
    Folded(Folded),
}

impl Kernel {
    /// Every kernel of a code object. The CPU device has all but the folded ones.
    pub fn all() -> impl Iterator<Item = Self> {
        let families = [Self::Direct, Self::Tile, Self::Batched];
        families
            .into_iter()
            .flat_map(|family| Formula::all().map(family))
            .chain([Self::Concat, Self::RowConcat, Self::RowGather, Self::General])
            .chain([Self::Expression, Self::WideExpression])
            .chain(Folded::embedded().map(Self::Folded))
    }

    /// Which of a code object's images has it.
    pub fn part(self) -> usize {
        match self {
            Self::Folded(_) => 2,
            Self::Expression | Self::WideExpression => 1,
            _ => 0,
        }
    }

    /// Its symbol, which the tiled casts to one width share, as do the batched ones.
    pub fn name(self) -> String {
        match self {
            Self::Direct(formula) => format!("direct_{}", formula.name()),
            Self::Tile(formula) => format!("tile_{}", formula.shared_name()),
            Self::Batched(formula) => format!("batched_{}", formula.shared_name()),
            Self::Concat => "concat".into(),
            Self::RowConcat => "row_concat".into(),
            Self::RowGather => "row_gather".into(),
            Self::General => "general".into(),
            Self::Expression => "expression".into(),
            Self::WideExpression => "wide_expression".into(),
            Self::Folded(Folded { id, thread_rows, scope, ways }) => {
                format!("folded_{id:x}_{thread_rows}_{scope}_{ways}")
            }
        }
    }

    /// The size of its one argument, in an embedded code object.
    pub fn argument_bytes(self) -> usize {
        match self {
            Self::Direct(_) => size_of::<HtDirect>(),
            Self::Tile(_) => size_of::<HtTile>(),
            Self::Batched(_) => size_of::<HtBatched>(),
            Self::Concat => size_of::<HtConcat>(),
            Self::RowConcat => size_of::<HtRowConcat>(),
            Self::RowGather => size_of::<HtRowGather>(),
            Self::General => size_of::<HtGeneral>(),
            Self::Expression => size_of::<HtExpression>(),
            Self::Folded(_) => size_of::<HtShortExpression>(),
            Self::WideExpression => size_of::<HtLongExpression>(),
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
        let unfolded = || Kernel::all().filter(|kernel| !matches!(kernel, Kernel::Folded(_)));
        let names: std::collections::BTreeSet<_> = unfolded().map(Kernel::name).collect();
        assert_eq!(compiled.len(), names.len());
        for kernel in unfolded() {
            // SAFETY: as above.
            let named = |name| unsafe { std::ffi::CStr::from_ptr(name) }.to_str() == Ok(&kernel.name());
            let found = compiled.iter().find(|entry| named(entry.name)).expect("it is compiled");
            assert_eq!(found.argument_bytes, kernel.argument_bytes(), "{kernel:?}");
        }
    }
}
