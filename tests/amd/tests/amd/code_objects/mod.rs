//! The embedded code objects, read back.
//!
//! To try a change to the kernels quickly, build a few targets and skip the tests that name others:
//! `HIP_TENSOR_TARGETS=gfx90a,gfx1100 cargo test -p hip-tensor-amd-tests objects -- --ignored --skip hipcc --skip nvidia`.

mod assembly;
mod compute_unit;
mod metadata;
// The planner's numbers are private to the library.
#[allow(dead_code, unused_imports)]
#[path = "../../../../../hip-tensor/src/plan/tuning/mod.rs"]
mod tuning;

use std::collections::BTreeSet;

use assembly::Assembly;
use compute_unit::ComputeUnit;
use kernels_hip::{
    CODE_OBJECTS, CodeObject, Folded, Formula, HT_EXPRESSION_THREADS, HT_ROWS_ALONG, HT_ROWS_STACKED,
    HT_SCOPE_KNOWN, HT_SCOPE_WHOLE, HT_VECTOR_BYTES, Kernel, is_nvidia, items_per_thread,
};
use metadata::{Argument, KernelMetadata, Metadata};
use object::{Object, ObjectSymbol};
use tuning::Tuning;

use crate::{embedded, folded_kernels};

/// The most that the first image may take, and all of a target's images together.
const FIRST_IMAGE_BYTES: usize = 1_660_000;
const TARGET_BYTES: usize = 4_000_000;

/// The most shared memory that an expression's plan asks for.
const EXPRESSION_SHARED_BYTES: usize = 48 << 10;

pub fn amd_objects() -> impl Iterator<Item = &'static CodeObject> {
    let objects = CODE_OBJECTS.iter().filter(|object| !is_nvidia(object.target));
    assert_ne!(objects.clone().count(), 0, "this build has no AMD target; run ci/amd.sh");
    objects
}

fn amd_images() -> impl Iterator<Item = Image<'static>> {
    amd_objects().flat_map(|&CodeObject { target, images, .. }| {
        images.into_iter().enumerate().map(move |(part, bytes)| Image { target, part, bytes })
    })
}

/// One of a target's images.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub target: &'a str,
    /// As in [`Kernel::part`].
    pub part: usize,
    pub bytes: &'a [u8],
}

impl Image<'_> {
    pub fn check_all(self) {
        self.check_contents();
        self.check_independence();
        self.check_arguments();
        self.check_scratch();
        self.check_occupancy();
        self.check_instructions();
    }

    /// Those that the library looks for in it.
    fn kernels(self) -> impl Iterator<Item = Kernel> {
        Kernel::all().filter(move |kernel| kernel.part() == self.part)
    }

    fn for_each_kernel(self, check: impl Fn(&str, Kernel, &KernelMetadata)) {
        let Metadata { kernels, .. } = Metadata::of(self.bytes);
        for kernel in self.kernels() {
            let found = kernels.iter().find(|found| found.name == kernel.name());
            check(self.target, kernel, found.unwrap_or_else(|| panic!("{} lacks {kernel:?}", self.target)));
        }
    }

    fn check_contents(self) {
        let (target, metadata) = (self.target, Metadata::of(self.bytes));
        // With a feature such as `:xnack-` in its name, it would load in only one mode.
        assert_eq!(metadata.target, format!("amdgcn-amd-amdhsa--{target}"));
        let held: BTreeSet<String> = metadata.kernels.into_iter().map(|kernel| kernel.name).collect();
        assert_eq!(held, self.kernels().map(Kernel::name).collect(), "{target}");
    }

    fn check_independence(self) {
        let Self { target, part, bytes } = self;
        assert!(part > 0 || bytes.len() < FIRST_IMAGE_BYTES, "{target} has {} bytes", bytes.len());
        let file = object::File::parse(bytes).unwrap();
        let undefined = file.symbols().chain(file.dynamic_symbols()).filter(ObjectSymbol::is_undefined);
        assert_eq!(undefined.map(|symbol| symbol.name().unwrap()).collect::<Vec<_>>(), [""; 0], "{target}");
    }

    fn check_arguments(self) {
        self.for_each_kernel(|target, kernel, found| {
            let bytes = kernel.argument_bytes();
            assert_eq!(found.arguments, [Argument { offset: 0, bytes }], "{target} {kernel:?}");
            assert!(found.argument_bytes <= 4096, "{target} {found:?}");
        });
    }

    /// The scratch memory that a thread may have.
    fn allowed_scratch_bytes(self, kernel: Kernel) -> usize {
        // The ELF header's ABI version is 2 for code object 4, which the build asks only of clang 15.
        let is_from_clang_15 = self.bytes[8] == 2;
        match kernel {
            Kernel::WideExpression => 768,
            Kernel::Expression if is_from_clang_15 => 768,
            Kernel::Folded(_) if is_from_clang_15 => 256,
            _ => 0,
        }
    }

    fn check_scratch(self) {
        self.for_each_kernel(|target, kernel, found| {
            assert!(!found.uses_dynamic_stack, "{target} {found:?}");
            assert!(found.scratch_bytes <= self.allowed_scratch_bytes(kernel), "{target} {found:?}");
            // The longest loops may keep scalars in the lanes of a vector register, which touches no memory.
            if self.part == 0 && kernel != Kernel::RowGather {
                assert_eq!((found.scalar_spills, found.vector_spills), (0, 0), "{target} {found:?}");
            }
        });
    }

    fn check_occupancy(self) {
        self.for_each_kernel(|target, kernel, found| {
            let (unit, tuning) = (ComputeUnit::of(target), Tuning::for_device(target, 1));
            let tile_threads = *tuning.tile_threads.iter().max().unwrap();
            let (threads, shared_bytes) = match kernel {
                Kernel::Direct(_) | Kernel::General => (tuning.direct_threads, 0),
                Kernel::Tile(_) | Kernel::Concat => (tile_threads, tuning.shared_bytes),
                Kernel::RowConcat | Kernel::RowGather => (tuning.direct_threads, tuning.shared_bytes),
                Kernel::Batched(_) => (tuning.direct_threads.max(tile_threads), tuning.shared_bytes),
                Kernel::Expression | Kernel::WideExpression | Kernel::Folded(_) => {
                    (HT_EXPRESSION_THREADS, EXPRESSION_SHARED_BYTES)
                }
            };
            assert_eq!(found.wave_size, unit.wave_size, "{target}");
            assert!(threads <= found.max_threads, "{target} {found:?}");
            let wanted = match kernel {
                // An expression's largest block takes most of a unit's shared memory.
                _ if self.part > 0 => 1,
                // A block's rows often take more shared memory than a tile, and then that is the limit.
                Kernel::RowGather => unit.wanted_blocks / 2,
                _ => unit.wanted_blocks,
            };
            let blocks = unit.blocks(found, threads, shared_bytes);
            assert!(blocks >= wanted, "{target} runs {blocks} blocks of {found:?}");
        });
    }

    fn check_instructions(self) {
        let (target, kernels) = (self.target, Assembly::of(self.bytes));
        let dot_products = folded_kernels("dot product");
        for kernel in self.kernels() {
            let assembly = &kernels[&kernel.name()];
            // A mixed-precision multiply-add with an addend of +0 turns -0 into +0.
            assert_eq!(assembly.find(&["v_fma_mix", "v_mad_mix"]), None, "{target} {kernel:?}");
            // The maths functions ask for multiply-adds. Here one could only be the compiler's own idea.
            if dot_products.contains(&kernel) {
                let fused = ["v_fma", "v_pk_fma", "v_dual_fma", "v_mac_f", "v_mad_f"];
                assert_eq!(assembly.find(&fused), None, "{target} {kernel:?}");
            }

            let Some((load, store)) = vector_bytes(kernel) else { continue };
            let widest = (assembly.widest("load"), assembly.widest("store"));
            assert!(widest.0 >= load && widest.1 >= store, "{target} {kernel:?} moves {widest:?} bytes");
        }
    }
}

/// The bytes that a thread loads and stores at a time: 16, except on the narrow side of a direct cast.
fn vector_bytes(kernel: Kernel) -> Option<(u32, u32)> {
    const DEQUANTIZING: [&str; 3] = ["dequantizing fp8", "dequantizing MXFP8", "dequantizing MXFP4"];
    match kernel {
        Kernel::Direct(Formula::Cast(from, to)) => {
            let items = items_per_thread(to.into(), from.into());
            Some(((items * u32::from(from)).min(HT_VECTOR_BYTES), items * u32::from(to)))
        }
        Kernel::General => None,
        // A vector of an expression has 8 items, and these read only bytes.
        Kernel::Folded(_) if DEQUANTIZING.iter().any(|name| folded_kernels(name).contains(&kernel)) => {
            Some((8, HT_VECTOR_BYTES))
        }
        Kernel::Folded(_) if folded_kernels("mean of pixels").contains(&kernel) => Some((8, 0)),
        // Misaligned vectors are put together from halves.
        Kernel::Folded(folded)
            if folded.scope & HT_SCOPE_WHOLE == 0 && folded.scope & HT_SCOPE_KNOWN != 0 =>
        {
            Some((8, 0))
        }
        // A thread whose rows lie along its vectors may have only one result to store.
        Kernel::Folded(Folded { thread_rows: HT_ROWS_ALONG | HT_ROWS_STACKED, .. })
            if !folded_kernels("softmax").contains(&kernel) =>
        {
            Some((HT_VECTOR_BYTES, 0))
        }
        _ => Some((HT_VECTOR_BYTES, HT_VECTOR_BYTES)),
    }
}

#[test]
#[ignore = "needs the targets of ci/amd.sh, and HIP_PLATFORM=nvidia"]
fn hipcc_builds_what_it_knows_and_clang_the_rest() {
    let compilers =
        ["gfx90a", "sm_90", "gfx942", "gfx1100", "gfx1201"].map(|target| embedded(target).compiler);
    assert_eq!(compilers, ["hipcc", "hipcc", "clang-22", "clang-22", "clang-22"]);
}

#[test]
#[ignore = "needs AMD targets"]
fn each_image_is_for_its_card_in_every_mode_and_holds_just_our_kernels() {
    amd_images().for_each(Image::check_contents);
}

#[test]
#[ignore = "needs AMD targets"]
fn each_image_is_small_and_stands_alone() {
    amd_images().for_each(Image::check_independence);
}

#[test]
#[ignore = "needs AMD targets"]
fn each_kernel_takes_its_rust_struct_and_nothing_else() {
    amd_images().for_each(Image::check_arguments);
}

#[test]
#[ignore = "needs AMD targets"]
fn only_expression_kernels_spill_and_those_little() {
    amd_images().for_each(Image::check_scratch);
}

#[test]
#[ignore = "needs AMD targets"]
fn enough_blocks_of_the_largest_launch_fit_on_a_compute_unit() {
    amd_images().for_each(Image::check_occupancy);
}

#[test]
#[ignore = "needs AMD targets and llvm-objdump-22"]
fn vectors_move_whole_and_no_product_is_fused() {
    amd_images().for_each(Image::check_instructions);
}

#[test]
#[ignore = "needs AMD targets"]
fn a_targets_images_are_small_together() {
    for CodeObject { target, images, .. } in amd_objects() {
        let bytes = images.map(<[u8]>::len);
        assert!(bytes.iter().sum::<usize>() <= TARGET_BYTES, "{target} has {bytes:?} bytes");
    }
}

#[test]
#[ignore = "needs sm_90"]
fn the_nvidia_images_are_small_too() {
    let bytes = embedded("sm_90").images.map(<[u8]>::len);
    assert!(bytes[0] < FIRST_IMAGE_BYTES && bytes.iter().sum::<usize>() <= TARGET_BYTES, "{bytes:?}");
}
