//! Takes a driver's binaries out of a trace, and the debugging text out of its SPIR-V.
//!
//! A binary holds paths and source in forms that no search finds, such as the packed bits of LLVM's bitcode.

use super::names::PrivateNames;
use crate::copy;
use crate::report::Error;
use clreplay_format::{Blob, Call, Key, Role, Trace, Value};
use rustc_hash::{FxHashMap, FxHashSet};

const SPIRV_MAGIC: [u8; 4] = 0x0723_0203u32.to_le_bytes();
const SPIRV_HEADER_WORDS: usize = 5;
const OP_SOURCE_CONTINUED: u16 = 2;
const OP_SOURCE: u16 = 3;
const OP_STRING: u16 = 7;
const OP_MODULE_PROCESSED: u16 = 330;

/// Gives the trace, and whether it has a program that can no longer be built. Each binary becomes a few words of its
/// own, so one that the app got from a build in the trace still leads to that build.
pub(super) fn left_out(trace: &Trace, names: &PrivateNames) -> Result<(Trace, bool), Error> {
    let (mut numbers, mut built, mut lacks_program) =
        (FxHashMap::<Blob, usize>::default(), FxHashSet::default(), false);
    let copied = copy::changed(trace, trace.summary(), |call: &mut Call| {
        let mut lengths = None;
        for (param, value) in call.function.params.iter().zip(&mut call.args) {
            let Value::Blobs(blobs) = value else { continue };
            if matches!(param.role, Role::Sources(..)) {
                continue;
            }
            for blob in blobs.iter_mut().flatten().filter(|blob| !blob.is_empty()) {
                let mut bytes = trace.read(blob)?;
                if param.key == Key::il && blank_debugging_text(&mut bytes) {
                    names.overwrite_in_text(&mut bytes);
                    *blob = Blob::Inline(bytes);
                    continue;
                }
                match param.role.is_output() {
                    true => _ = built.insert(blob.clone()),
                    false => lacks_program |= !built.contains(blob),
                }
                let next = numbers.len();
                *blob =
                    Blob::Inline(format!("binary {} is left out", numbers.entry(blob.clone()).or_insert(next)).into());
            }
            lengths = Some(Vec::from_iter(blobs.iter().map(|blob| blob.as_ref().map_or(0, Blob::len))));
        }
        if let Some(lengths) = lengths {
            call.put(Key::length, Value::Number(lengths.first().copied().unwrap_or(0)));
            call.put(Key::lengths, Value::Numbers(lengths));
        }
        Ok(())
    })?;
    Ok((copied, lacks_program))
}

/// Overwrites a module's source text and the names of its files. Gives whether all of it could be read as SPIR-V.
fn blank_debugging_text(module: &mut [u8]) -> bool {
    let is_spirv = module.starts_with(&SPIRV_MAGIC);
    let Some(mut rest) = module.get_mut(4 * SPIRV_HEADER_WORDS..).filter(|_| is_spirv) else { return false };
    while let [a, b, c, d, ..] = *rest {
        let (opcode, words) = (u16::from_le_bytes([a, b]), usize::from(u16::from_le_bytes([c, d])));
        let Some((instruction, after)) = rest.split_at_mut_checked(4 * words).filter(|_| words > 0) else {
            return false;
        };
        // Other strings hold the types of kernels' arguments.
        let has_path_or_lines = instruction.iter().skip(8).any(|byte| matches!(byte, b'/' | b'\\' | b'\n'));
        let text_at = match opcode {
            OP_SOURCE_CONTINUED | OP_MODULE_PROCESSED => 1,
            OP_STRING if has_path_or_lines => 2,
            OP_SOURCE => 4,
            _ => words,
        };
        instruction.iter_mut().skip(4 * text_at).filter(|byte| **byte != 0).for_each(|byte| *byte = b'x');
        rest = after;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_loses_its_paths_and_keeps_its_types() {
        let string = |text: &[u8; 8]| [&[7, 0, 4, 0, 1, 0, 0, 0], &text[..]].concat();
        let module = |path| [&SPIRV_MAGIC[..], &[0; 16], &string(path), &string(b"float*,\0")].concat();
        let mut blanked = module(b"/a/b.cl\0");
        assert!(blank_debugging_text(&mut blanked));
        assert_eq!(blanked, module(b"xxxxxxx\0"));
        assert!(!blank_debugging_text(&mut blanked[..30]));
    }
}
