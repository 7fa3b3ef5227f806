//! The files whose code any process has mapped. Each gets addresses of its own, under which its sites are listed.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::elf::PF_X;
use understudy_model::frames::Arch;

use super::text::Text;
use crate::cpu::linux::{Headers, read_program};
use crate::frames::Guide;

pub const VDSO: &str = "[vdso]";
/// No process has an address this high, and no file is as long as the step.
const FIRST_BIAS: u64 = 1 << 56;
const BIAS_STEP: u64 = 1 << 47;

#[derive(Default)]
pub struct Files {
    pub texts: Vec<Text>,
    /// The positions of each file's texts, by its path, its inode and the time of its last change.
    known: HashMap<(PathBuf, [i64; 3]), Range<usize>>,
    /// Where the first program starts.
    pub entry: Option<u64>,
}

impl Files {
    /// The text around a listed address.
    pub fn position(&self, address: u64) -> Option<usize> {
        let next = self
            .texts
            .partition_point(|text| text.span.address <= address);
        next.checked_sub(1)
            .filter(|index| self.texts[*index].span.contains(address))
    }

    pub fn text(&self, address: u64) -> Option<&Text> {
        Some(&self.texts[self.position(address)?])
    }

    pub fn text_mut(&mut self, address: u64) -> Option<&mut Text> {
        let index = self.position(address)?;
        Some(&mut self.texts[index])
    }

    /// The file of a listed address.
    pub fn path_of(&self, address: u64) -> &Path {
        let position = self.position(address).unwrap_or(usize::MAX);
        let file = self
            .known
            .iter()
            .find(|(_, texts)| texts.contains(&position));
        file.map_or(Path::new(""), |((path, _), _)| path)
    }

    /// The positions of a file's texts. One that is no ELF file for this CPU has none. `image` stands in for a file.
    pub fn load(
        &mut self,
        path: &Path,
        image: Option<Vec<u8>>,
        is_program: bool,
        guide: &mut impl Guide,
    ) -> ControlFlow<(), Range<usize>> {
        let version = path.metadata().map_or([0; 3], |file| {
            [file.ino() as i64, file.ctime(), file.ctime_nsec()]
        });
        let key = (path.to_owned(), version);
        if let Some(known) = self.known.get(&key) {
            return Continue(known.clone());
        }
        let first = self.texts.len();
        let is_file = image.is_none();
        let data = image
            .or_else(|| read_program(path).ok())
            .unwrap_or_default();
        if let Ok(headers) = Headers::parse(&data)
            && headers.arch() == Arch::X86_64
        {
            let bias = FIRST_BIAS + BIAS_STEP * self.known.len() as u64;
            self.add_texts(&headers, &data, bias);
            let image = if is_file { None } else { Some(data) };
            for entry in guide.load(path, image, bias)? {
                if let Some(text) = self.text_mut(entry) {
                    text.add_entry(entry);
                }
            }
            if is_program && self.entry.is_none() {
                let entry = headers.entry.wrapping_add(bias);
                self.entry = Some(entry);
                if let Some(text) = self.text_mut(entry) {
                    text.set_wanted(entry, true);
                }
            }
        }
        self.known.insert(key, first..self.texts.len());
        Continue(first..self.texts.len())
    }

    fn add_texts(&mut self, headers: &Headers, data: &[u8], bias: u64) {
        let mut end = 0;
        for segment in headers.loaded().filter(|one| one.flags & PF_X != 0) {
            let address = segment.in_memory.address;
            let bytes = headers.from(data, address).unwrap_or_default();
            // The texts must be in order, and apart.
            if address >= end && !bytes.is_empty() {
                end = address + bytes.len() as u64;
                let fixed = (!headers.is_movable).then_some(bias);
                let offset = segment.in_file.address;
                self.texts
                    .push(Text::new(address + bias, offset, fixed, bytes.to_vec()));
            }
        }
    }
}
