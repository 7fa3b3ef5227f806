//! Notices the code that a process maps, and the code that it is about to change.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Continue};
use std::os::unix::fs::FileExt;
use std::path::Path;

use understudy_model::cpu::Span;

use super::files::{Files, VDSO};
use super::regions::{self, Region};
use super::space::{Mapping, Space};
use super::text::Text;
use crate::frames::Guide;
use crate::process::debugger::Tracee;

/// Gives breakpoints to newly mapped code.
pub struct Mapper<'a, G> {
    pub files: &'a mut Files,
    pub guide: &'a mut G,
    pub program: &'a Path,
    /// Sentences about code that cannot be checked.
    pub notes: &'a mut BTreeSet<String>,
}

impl<G: Guide> Mapper<'_, G> {
    /// Looks at what a process has in a span of addresses.
    pub fn add(&mut self, span: Span, tracee: Tracee, space: &mut Space) -> ControlFlow<()> {
        for region in regions::of(tracee) {
            let Some(path) = region.path.as_deref().filter(|_| region.is_code) else {
                continue;
            };
            let Some(new) = overlap(region.span, span) else {
                continue;
            };
            let mut image = None;
            if path == Path::new(VDSO) {
                image = read(space, region.span);
            }
            let known = self.files.texts.len();
            for position in self
                .files
                .load(path, image, path == self.program, self.guide)?
            {
                let text = &self.files.texts[position];
                let Some(mapping) = place(&region, new, position, text) else {
                    continue;
                };
                let name = path.display();
                if region.can_change {
                    self.notes.insert(format!(
                        "the code of {name} is writable or shared, and is not checked"
                    ));
                } else if position >= known && !is_as_in_file(&mapping, text, space) {
                    self.notes.insert(format!(
                        "the code of {name} is not as in its file, and is not checked"
                    ));
                } else if let Err(error) = space.add(mapping, text)
                    && !tracee.has_been_killed()
                {
                    self.notes.insert(format!(
                        "the code of {name} takes no breakpoints ({error}), and is not checked"
                    ));
                }
            }
        }
        Continue(())
    }
}

fn overlap(one: Span, other: Span) -> Option<Span> {
    let (start, end) = (one.address.max(other.address), one.end().min(other.end()));
    (start < end).then(|| Span::new(start, end - start))
}

/// The part of a text that is in some of a region.
fn place(region: &Region, within: Span, position: usize, text: &Text) -> Option<Mapping> {
    let in_file = Span::new(
        region.offset + (within.address - region.span.address),
        within.len,
    );
    let shared = overlap(in_file, Span::new(text.file_offset, text.span.len))?;
    let address = within.address + (shared.address - in_file.address);
    let listed = text.span.address + (shared.address - text.file_offset);
    let span = Span::new(address, shared.len);
    Some(Mapping::new(
        span,
        position,
        listed.wrapping_sub(address),
        text,
    ))
}

fn read(space: &Space, span: Span) -> Option<Vec<u8>> {
    let mut bytes = vec![0; span.len as usize];
    space.memory.read_exact_at(&mut bytes, span.address).ok()?;
    Some(bytes)
}

fn is_as_in_file(mapping: &Mapping, text: &Text, space: &Space) -> bool {
    let expected = text.from(mapping.listed(mapping.span.address));
    // Nothing can be read from a process that has been killed.
    read(space, mapping.span).is_none_or(|found| expected.starts_with(&found))
}
