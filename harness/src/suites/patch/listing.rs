//! Disassembly for readers. No verdict depends on it.

use std::collections::HashSet;

use understudy_model::cpu::{Cpu, Span};
use understudy_model::patch::Scene;

use crate::disassembly::Disassembler;
use crate::report::{Line, Picture};

/// The most lines on each side of the one that is pointed at.
const REACH: usize = 16;

pub fn first_instruction(cpu: Cpu, address: u64, bytes: &[u8]) -> Option<String> {
    Disassembler::new(cpu)
        .decode(address, bytes)
        .map(|(_, text)| text)
}

/// The scene's code, with `label` at the address `blamed`. Bytes after the last one that ran are
/// shown as data, since that is where a patch keeps its literals.
pub fn listing(scene: &Scene, steps: &[Span], blamed: Option<u64>, label: &str) -> Option<Picture> {
    let (case, cpu) = (scene.case, scene.case.abi.cpu());
    let disassembler = Disassembler::new(cpu);
    let executed: HashSet<u64> = steps.iter().map(|step| step.address).collect();
    // After an unknown x86 instruction there is no telling where the next one starts.
    let unknown_len = if cpu.instruction_alignment() == 1 {
        8
    } else {
        4
    };
    let mut rows = Vec::new();
    for span in &scene.code {
        let bytes = scene.bytes(*span);
        let data_from = executed
            .iter()
            .filter(|address| span.contains(**address))
            .max();
        let is_own = scene
            .patch
            .allocated()
            .iter()
            .any(|write| write.span().overlaps(*span));
        let mut offset = 0;
        while offset < bytes.len() {
            let (address, rest) = (span.address + offset as u64, &bytes[offset..]);
            let (len, text) = match data_from {
                // A trampoline that the call does not reach says nothing about it.
                _ if is_own && !executed.contains(&address) => {
                    offset += 1;
                    continue;
                }
                Some(last) if address > *last => (rest.len().min(8), "(not run)".to_owned()),
                _ => disassembler
                    .decode(address, rest)
                    .unwrap_or((rest.len().min(unknown_len), "(unknown)".to_owned())),
            };
            let (name, origin) = if scene
                .patched_hook
                .is_some_and(|hook| hook.contains(address))
            {
                ("hook", case.hook)
            } else if is_own {
                ("allocated", span.address)
            } else {
                ("function", case.site)
            };
            let place = format!("{name}{:+}", address.wrapping_sub(origin) as i64);
            rows.push((
                Span::new(address, len as u64),
                place,
                hex::encode(&rest[..len]),
                text,
            ));
            offset += len;
        }
    }
    // The function runs first, wherever the hook is.
    rows.sort_by_key(|(_, place, ..)| !place.starts_with("function"));
    let focus = blamed.and_then(|blamed| rows.iter().position(|(span, ..)| span.contains(blamed)));
    let shown =
        focus.unwrap_or(0).saturating_sub(REACH)..rows.len().min(focus.unwrap_or(REACH) + REACH);
    let place_width = rows[shown.clone()].iter().map(|row| row.1.len()).max()?;
    let bytes_width = rows[shown.clone()].iter().map(|row| row.2.len()).max()?;
    let line = |index: usize| {
        let (_, place, bytes, text) = &rows[index];
        Line {
            text: format!("{place:place_width$}  {bytes:bytes_width$}  {text}"),
            label: (focus == Some(index)).then(|| label.to_owned()),
        }
    };
    Some(Picture::Listing {
        lines: shown.map(line).collect(),
    })
}
