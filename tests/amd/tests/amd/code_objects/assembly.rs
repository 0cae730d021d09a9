//! The instructions of an AMD code object, from llvm-objdump.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use tempfile::NamedTempFile;

/// The mnemonics of one kernel, in order.
#[derive(Default)]
pub struct Assembly(pub Vec<String>);

impl Assembly {
    /// Each kernel's, by name.
    pub fn of(image: &[u8]) -> HashMap<String, Self> {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, image).unwrap();
        let mut objdump = Command::new("llvm-objdump-22");
        let output = objdump.arg("--disassemble").arg(file.path()).output().expect("llvm-objdump-22");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let mut kernels: Vec<(String, Self)> = Vec::new();
        for line in String::from_utf8(output.stdout).unwrap().lines() {
            if let Some((_, name)) = line.strip_suffix(">:").and_then(|label| label.split_once('<')) {
                kernels.push((name.into(), Self::default()));
            } else if let (Some((_, kernel)), Some(instruction)) =
                (kernels.last_mut(), line.strip_prefix('\t'))
            {
                kernel.0.extend(instruction.split_whitespace().next().map(String::from));
            }
        }
        kernels.into_iter().collect()
    }

    /// The first of its instructions that starts with one of `prefixes`.
    pub fn find(&self, prefixes: &[&str]) -> Option<&String> {
        self.0.iter().find(|mnemonic| prefixes.iter().any(|prefix| mnemonic.starts_with(prefix)))
    }

    /// The bytes in the widest `load` or `store` of device memory.
    pub fn widest(&self, access: &str) -> u32 {
        let prefix = format!("global_{access}_");
        let bytes = |operand: &str| match operand {
            "dwordx4" | "b128" => 16,
            "dwordx2" | "b64" => 8,
            "dword" | "b32" => 4,
            "ushort" | "short" | "u16" | "b16" | "d16_b16" => 2,
            _ => 1,
        };
        self.0.iter().filter_map(|mnemonic| mnemonic.strip_prefix(&prefix)).map(bytes).max().unwrap_or(0)
    }
}
