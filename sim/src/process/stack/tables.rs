//! What it takes to unwind through one file's code. It is read once, for all processes.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use framehop::ExplicitModuleSectionInfo;
use object::{Object, ObjectSection, ObjectSegment, ReadCache};

pub type Bytes = Arc<[u8]>;

pub struct Tables {
    pub sections: ExplicitModuleSectionInfo<Bytes>,
    /// The address of each executable segment, and its range in the file.
    code: Vec<(u64, Range<u64>)>,
}

type Known = HashMap<(PathBuf, SystemTime), Option<Arc<Tables>>>;

impl Tables {
    /// `None` only means that a backtrace ends there.
    pub fn of(path: &Path) -> Option<Arc<Self>> {
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let modified = path.metadata().ok()?.modified().ok()?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .entry((path.into(), modified))
            .or_insert_with(|| Self::read(path).map(Arc::new))
            .clone()
    }

    fn read(path: &Path) -> Option<Self> {
        let data = ReadCache::new(File::open(path).ok()?);
        let file = object::File::parse(&data).ok()?;
        let range = |name| {
            let section = file.section_by_name(name)?;
            Some(section.address()..section.address() + section.size())
        };
        let bytes = |name| {
            let bytes = file.section_by_name(name)?.uncompressed_data().ok()?;
            Some(Bytes::from(&*bytes))
        };
        let mut sections = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            debug_frame: bytes(".debug_frame"),
            ..Default::default()
        };
        // Go describes its own code only in `.debug_frame`, and any C in it only in `.eh_frame`.
        if range(".gopclntab").is_none() {
            sections.eh_frame_svma = range(".eh_frame");
            sections.eh_frame = bytes(".eh_frame");
            sections.eh_frame_hdr_svma = range(".eh_frame_hdr");
            sections.eh_frame_hdr = bytes(".eh_frame_hdr");
        }
        let mut code = Vec::new();
        for segment in file
            .segments()
            .filter(|segment| segment.permissions().executable())
        {
            let (start, len) = segment.file_range();
            code.push((segment.address(), start..start + len));
        }
        Some(Self { sections, code })
    }

    /// The file's own address for the start of a mapping of this part of it.
    pub fn address_of(&self, mapped: Range<u64>) -> Option<u64> {
        let overlaps =
            |in_file: &Range<u64>| in_file.start < mapped.end && mapped.start < in_file.end;
        let (address, in_file) = self.code.iter().find(|(_, in_file)| overlaps(in_file))?;
        Some(
            address
                .wrapping_add(mapped.start)
                .wrapping_sub(in_file.start),
        )
    }
}
