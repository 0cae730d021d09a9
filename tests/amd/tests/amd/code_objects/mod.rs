//! The embedded code objects, read back.
//!
//! To try a change to the kernels quickly, build a few targets and skip the test that counts them:
//! `HIP_TENSOR_TARGETS=gfx90a,gfx1100 cargo test -p hip-tensor-amd-tests objects -- --ignored --skip hipcc`.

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
use kernels_hip::{CODE_OBJECTS, CodeObject, Formula, HT_VECTOR_BYTES, Kernel, is_nvidia, items_per_thread};
use metadata::{Argument, KernelMetadata, Metadata};
use object::{Object, ObjectSymbol};
use tuning::Tuning;

use crate::embedded;

pub fn amd_objects() -> impl Iterator<Item = &'static CodeObject> {
    let objects = CODE_OBJECTS.iter().filter(|object| !is_nvidia(object.target));
    assert_ne!(objects.clone().count(), 0, "this build has no AMD target; run ci/amd.sh");
    objects
}

/// Calls `check` with each target and each kernel that the planner can name.
fn for_each_kernel(check: impl Fn(&str, Kernel, &KernelMetadata)) {
    for object in amd_objects() {
        let Metadata { kernels, .. } = Metadata::of(object);
        for kernel in Kernel::all() {
            let found = kernels.iter().find(|found| found.name == kernel.name());
            check(
                object.target,
                kernel,
                found.unwrap_or_else(|| panic!("{} lacks {kernel:?}", object.target)),
            );
        }
    }
}

#[test]
#[ignore = "needs HIP_TENSOR_TARGETS=all,sm_90 and HIP_PLATFORM=nvidia"]
fn hipcc_builds_what_it_knows_and_clang_the_rest() {
    assert_eq!(amd_objects().count(), 28);
    let compilers =
        ["gfx90a", "gfx1030", "sm_90", "gfx942", "gfx1100"].map(|target| embedded(target).compiler);
    assert_eq!(compilers, ["hipcc", "hipcc", "hipcc", "clang-22", "clang-22"]);
}

#[test]
#[ignore = "needs AMD targets"]
fn each_object_is_for_its_card_in_every_mode_and_holds_just_our_kernels() {
    let ours: BTreeSet<String> = Kernel::all().map(Kernel::name).collect();
    for object @ CodeObject { target, .. } in amd_objects() {
        let metadata = Metadata::of(object);
        // With a feature such as `:xnack-` in its name, it would load in only one mode.
        assert_eq!(metadata.target, format!("amdgcn-amd-amdhsa--{target}"));
        let held: BTreeSet<String> = metadata.kernels.into_iter().map(|kernel| kernel.name).collect();
        assert_eq!(held, ours, "{target}");
    }
}

#[test]
#[ignore = "needs AMD targets"]
fn each_object_is_small_and_stands_alone() {
    for CodeObject { target, image, .. } in amd_objects() {
        assert!(image.len() < 1_500_000, "{target} has {} bytes", image.len());
        let file = object::File::parse(*image).unwrap();
        let undefined = file.symbols().chain(file.dynamic_symbols()).filter(ObjectSymbol::is_undefined);
        assert_eq!(undefined.map(|symbol| symbol.name().unwrap()).collect::<Vec<_>>(), [""; 0], "{target}");
    }
}

#[test]
#[ignore = "needs AMD targets"]
fn each_kernel_takes_its_rust_struct_and_nothing_else() {
    for_each_kernel(|target, kernel, found| {
        let bytes = kernel.argument_bytes();
        assert_eq!(found.arguments, [Argument { offset: 0, bytes }], "{target} {kernel:?}");
        assert!(found.argument_bytes <= 4096, "{target} {found:?}");
    });
}

#[test]
#[ignore = "needs AMD targets"]
fn no_kernel_spills_or_uses_scratch_memory() {
    for_each_kernel(|target, _, found| {
        let KernelMetadata { scratch_bytes, uses_dynamic_stack, scalar_spills, vector_spills, .. } = *found;
        let usage = (scratch_bytes, uses_dynamic_stack, scalar_spills, vector_spills);
        assert_eq!(usage, (0, false, 0, 0), "{target} {found:?}");
    });
}

#[test]
#[ignore = "needs AMD targets"]
fn enough_blocks_of_the_largest_launch_fit_on_a_compute_unit() {
    for_each_kernel(|target, kernel, found| {
        let (unit, tuning) = (ComputeUnit::of(target), Tuning::for_device(target, 1));
        let tile_threads = *tuning.tile_threads.iter().max().unwrap();
        let (threads, shared_bytes) = match kernel {
            Kernel::Direct(_) | Kernel::General => (tuning.direct_threads, 0),
            Kernel::Tile(_) | Kernel::Concat => (tile_threads, tuning.shared_bytes),
            Kernel::RowGather => (tuning.direct_threads, tuning.shared_bytes),
            Kernel::Batched(_) => (tuning.direct_threads.max(tile_threads), tuning.shared_bytes),
        };
        assert_eq!(found.wave_size, unit.wave_size, "{target}");
        assert!(threads <= found.max_threads, "{target} {found:?}");
        let blocks = unit.blocks(found, threads, shared_bytes);
        assert!(blocks >= unit.wanted_blocks, "{target} runs {blocks} blocks of {found:?}");
    });
}

#[test]
#[ignore = "needs AMD targets and llvm-objdump-22"]
fn vectors_move_whole_and_no_product_is_fused_into_a_conversion() {
    for object @ CodeObject { target, .. } in amd_objects() {
        let kernels = Assembly::of(object);
        for kernel in Kernel::all() {
            let assembly = &kernels[&kernel.name()];
            // A mixed-precision multiply-add with an addend of +0 turns -0 into +0.
            let fused =
                assembly.0.iter().find(|name| name.starts_with("v_fma_mix") || name.starts_with("v_mad_mix"));
            assert_eq!(fused, None, "{target} {kernel:?}");

            let Some((load, store)) = vector_bytes(kernel) else { continue };
            let widest = (assembly.widest("load"), assembly.widest("store"));
            assert!(widest.0 >= load && widest.1 >= store, "{target} {kernel:?} moves {widest:?} bytes");
        }
    }
}

/// The bytes that a thread loads and stores at a time: 16, except on the narrow side of a direct cast.
fn vector_bytes(kernel: Kernel) -> Option<(u32, u32)> {
    match kernel {
        Kernel::Direct(Formula::Cast(from, to)) => {
            let items = items_per_thread(to.into(), from.into());
            Some(((items * u32::from(from)).min(HT_VECTOR_BYTES), items * u32::from(to)))
        }
        Kernel::General => None,
        _ => Some((HT_VECTOR_BYTES, HT_VECTOR_BYTES)),
    }
}

#[test]
#[ignore = "needs HIP_TENSOR_TARGETS=all,sm_90"]
fn the_nvidia_object_is_small_too() {
    let bytes = embedded("sm_90").image.len();
    assert!(bytes < 1_500_000, "sm_90 has {bytes} bytes");
}
