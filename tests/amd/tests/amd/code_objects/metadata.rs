//! What an AMD code object says of itself, in its MessagePack note.

use object::Endianness;
use object::read::elf::{ElfFile64, SectionHeader};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Metadata {
    #[serde(rename = "amdhsa.target")]
    pub target: String,
    #[serde(rename = "amdhsa.kernels")]
    pub kernels: Vec<KernelMetadata>,
}

#[derive(Debug, Deserialize)]
pub struct KernelMetadata {
    #[serde(rename = ".name")]
    pub name: String,
    #[serde(rename = ".args")]
    pub arguments: Vec<Argument>,
    #[serde(rename = ".kernarg_segment_size")]
    pub argument_bytes: usize,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_threads: u32,
    #[serde(rename = ".wavefront_size")]
    pub wave_size: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    pub static_shared_bytes: usize,
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch_bytes: usize,
    #[serde(rename = ".uses_dynamic_stack")]
    pub uses_dynamic_stack: bool,
    #[serde(rename = ".sgpr_count")]
    pub scalar_registers: u32,
    #[serde(rename = ".vgpr_count")]
    pub vector_registers: u32,
    #[serde(rename = ".sgpr_spill_count")]
    pub scalar_spills: u32,
    #[serde(rename = ".vgpr_spill_count")]
    pub vector_spills: u32,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Argument {
    #[serde(rename = ".offset")]
    pub offset: usize,
    #[serde(rename = ".size")]
    pub bytes: usize,
}

impl Metadata {
    pub fn of(image: &[u8]) -> Self {
        let file = ElfFile64::<Endianness>::parse(image).unwrap();
        let section =
            file.elf_section_table().iter().find_map(|section| section.notes(file.endian(), image).unwrap());
        let note =
            section.expect("a section of notes").map(Result::unwrap).find(|note| note.name() == b"AMDGPU");
        rmp_serde::from_slice(note.expect("AMD's note").desc()).unwrap()
    }
}
