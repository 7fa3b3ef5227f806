//! Disassembly for readers. No verdict depends on it.

use std::collections::HashMap;

use understudy_model::cpu::{Executed, Span};
use understudy_model::patch::{Abi, Case, Scene};

use crate::disassembly::Disassembler;
use crate::report::{Line, Picture};

/// The most lines on each side of the one that is pointed at.
const REACH: usize = 16;

/// That of the hook.
pub fn first_instruction(case: &Case) -> Option<String> {
    let disassembler = Disassembler::in_state(case.abi.cpu(), case.context.hook_thumb);
    let (_, text) = disassembler.decode(case.hook, &case.context.hook_prologue)?;
    Some(text)
}

/// The scene's code, with `label` at the address `blamed`. Bytes after the last one that ran are
/// shown as data, since that is where a patch keeps its literals.
pub fn listing(
    scene: &Scene,
    steps: &[Executed],
    blamed: Option<u64>,
    label: &str,
) -> Option<Picture> {
    let (case, cpu) = (scene.case, scene.case.abi.cpu());
    // Whether each instruction that has run was in Thumb state.
    let executed = HashMap::<u64, bool>::from_iter(
        steps.iter().map(|step| (step.span.address, step.is_thumb)),
    );
    let disassemblers = [false, true].map(|is_thumb| Disassembler::in_state(cpu, is_thumb));
    // After an unknown x86 instruction there is no telling where the next one starts.
    let unknown_len = if cpu.instruction_alignment() == 1 {
        8
    } else {
        4
    };
    let mut rows = Vec::new();
    let begun = steps
        .iter()
        .filter(|step| !scene.is_old(step))
        .map(|step| step.span);
    for span in &Span::merged(scene.code.iter().copied().chain(begun)) {
        let bytes = scene.bytes(*span);
        let data_from = executed
            .keys()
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
            let is_thumb = executed
                .get(&address)
                .copied()
                .unwrap_or(case.abi == Abi::Thumb);
            let (len, text) = match data_from {
                // A trampoline that the call does not reach says nothing about it.
                _ if is_own && !executed.contains_key(&address) => {
                    offset += 1;
                    continue;
                }
                Some(last) if address > *last => (rest.len().min(8), "(not run)".to_owned()),
                _ => disassemblers[usize::from(is_thumb)]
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
