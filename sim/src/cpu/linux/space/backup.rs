//! Puts a part of an address space back as it was.

use std::collections::BTreeMap;

use super::{Area, PAGE, Prot, Space, Span};

/// It leaves out the contents of the first stack.
pub struct Backup {
    span: Span,
    areas: Vec<(u64, Area)>,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Space {
    fn areas_in(&self, span: Span) -> Vec<(u64, Area)> {
        let areas = self.areas.range(span.address..span.end());
        areas.map(|(start, area)| (*start, area.clone())).collect()
    }

    pub(in crate::cpu::linux) fn back_up(&self, span: Span) -> Backup {
        let frames = self.frames.range(span.address..span.end());
        let contents = |physical: usize| self.pool.bytes()[physical..][..PAGE as usize].to_vec();
        Backup {
            span,
            areas: self.areas_in(span),
            pages: frames
                .map(|(page, frame)| (*page, contents(frame.physical)))
                .collect(),
        }
    }

    pub(in crate::cpu::linux) fn restore(&mut self, backup: &Backup) {
        if self.areas_in(backup.span) != backup.areas {
            self.restore_areas(backup);
        }
        let is_writable = |(_, area): &&(u64, Area)| area.protection & Prot::WRITE != Prot::NONE;
        for (start, area) in backup.areas.iter().filter(is_writable) {
            for (page, frame) in self.frames.range(*start..area.end) {
                let bytes = &mut self.pool.bytes_mut()[frame.physical..][..PAGE as usize];
                match backup.pages.get(page) {
                    Some(saved) => bytes.copy_from_slice(saved),
                    None => bytes.fill(0),
                }
            }
        }
    }

    fn restore_areas(&mut self, backup: &Backup) {
        for start in self.isolate(backup.span) {
            self.areas.remove(&start);
        }
        self.areas.extend(backup.areas.iter().cloned());
        let touched = self.frames.range(backup.span.address..backup.span.end());
        for page in Vec::from_iter(touched.map(|(page, _)| *page)) {
            if !backup.pages.contains_key(&page) {
                self.discard(Span::new(page, PAGE));
            }
        }
        for (page, bytes) in &backup.pages {
            if !self.frames.contains_key(page) {
                // If memory has run out, the next access says so.
                let _ = self.write(*page, bytes);
            }
        }
    }
}
