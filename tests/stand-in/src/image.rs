//! Which card an AMD code object is for, read from its ELF header.

use crate::Version;

const ELF_MAGIC: &[u8] = b"\x7fELF";
const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const EM_AMDGPU: u16 = 224;
/// `EI_ABIVERSION` of code object version 6, which generic targets need too.
const ABI_V6: u8 = 4;

/// Each value of `e_flags`' low byte, and the processors that run such code. The last six are generic
/// targets.
#[rustfmt::skip]
const MACHINES: &[(u8, &str)] = &[
    (0x2c, "900"), (0x2d, "902"), (0x2e, "904"), (0x2f, "906"), (0x30, "908"), (0x31, "909"), (0x3f, "90a"),
    (0x32, "90c"), (0x4c, "942"), (0x4f, "950"),
    (0x33, "1010"), (0x34, "1011"), (0x35, "1012"), (0x42, "1013"),
    (0x36, "1030"), (0x37, "1031"), (0x38, "1032"), (0x39, "1033"), (0x3e, "1034"),
    (0x3d, "1035"), (0x45, "1036"),
    (0x41, "1100"), (0x46, "1101"), (0x47, "1102"), (0x44, "1103"),
    (0x43, "1150"), (0x4a, "1151"), (0x55, "1152"), (0x58, "1153"),
    (0x48, "1200"), (0x4e, "1201"), (0x49, "1250"),
    (0x51, "900 902 904 906 909 90c"),
    (0x5f, "942 950"),
    (0x52, "1010 1011 1012 1013"),
    (0x53, "1030 1031 1032 1033 1034 1035 1036"),
    (0x54, "1100 1101 1102 1103 1150 1151 1152 1153"),
    (0x59, "1200 1201"),
];

/// Why a real runtime would not load `image` on the card `architecture`, if it would not.
/// An image that is neither an ELF file nor a bundle of them is not judged.
///
/// # Safety
/// An image that starts as one of those must be whole. Any other must differ from both magics before it ends.
pub unsafe fn mismatch(image: *const u8, architecture: &str, version: Version) -> Option<String> {
    // SAFETY: passed on to the caller.
    unsafe {
        if starts_with(image, ELF_MAGIC) {
            return elf_mismatch(&image.cast::<[u8; 64]>().read(), architecture, version);
        }
        if !starts_with(image, BUNDLE_MAGIC) {
            return None;
        }
        // A count follows the magic, then for each entry its offset, its size, and its name after that name's
        // length.
        let number = |at: usize| u64::from_le_bytes(image.add(at).cast::<[u8; 8]>().read()) as usize;
        let mut entry = BUNDLE_MAGIC.len() + 8;
        for _ in 0..number(BUNDLE_MAGIC.len()) {
            if number(entry + 8) > 0 && mismatch(image.add(number(entry)), architecture, version).is_none() {
                return None;
            }
            entry += 24 + number(entry + 16);
        }
        Some(format!("the bundle has no entry for {architecture}"))
    }
}

/// Reads no further than the first byte that differs.
unsafe fn starts_with(image: *const u8, magic: &[u8]) -> bool {
    // SAFETY: the caller of `mismatch` vouches for these bytes.
    magic.iter().enumerate().all(|(at, &byte)| unsafe { image.add(at).read() } == byte)
}

fn elf_mismatch(header: &[u8; 64], architecture: &str, version: Version) -> Option<String> {
    let (abi, machine, processor, features) =
        (header[8], u16::from_le_bytes([header[18], header[19]]), header[48], header[49]);
    if machine != EM_AMDGPU {
        return Some("the image is not AMDGPU code".into());
    }
    if abi >= ABI_V6 && version < Version(6, 4) {
        return Some("code object version 6 needs HIP 6.4".into());
    }

    let card: Vec<&str> = architecture.trim_start_matches("gfx").split(':').collect();
    let runs_on = MACHINES.iter().find(|&&(code, _)| code == processor).map_or("", |&(_, names)| names);
    // Two bits a feature: unsupported, either setting, off, on.
    let feature_fits = |(name, bits): (&str, u8)| match bits & 3 {
        2 => card.contains(&format!("{name}-").as_str()),
        3 => card.contains(&format!("{name}+").as_str()),
        _ => true,
    };
    let fits = runs_on.split(' ').any(|name| name == card[0])
        && [("xnack", features), ("sramecc", features >> 2)].into_iter().all(feature_fits);
    (!fits).then(|| {
        format!("the image (e_flags 0x{features:x}{processor:02x}) is for another target than {architecture}")
    })
}
