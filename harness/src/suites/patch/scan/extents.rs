//! Where a file's unwind tables say that functions are. A stripped library has them for its unnamed functions too.

use gimli::{BaseAddresses, CieOrFde, EhFrame, RunTimeEndian, UnwindSection};
use object::{Object, ObjectSection};
use understudy_model::ByteOrder::Little;
use understudy_model::cpu::Span;

/// The code of one function.
#[derive(Clone, Copy)]
pub struct Extent {
    pub span: Span,
    /// Whether exceptions land in it, at places that no branch leads to.
    pub has_landing_pads: bool,
}

impl Extent {
    pub fn plain(span: Span) -> Self {
        Self {
            span,
            has_landing_pads: false,
        }
    }
}

/// In no order. A damaged table ends early.
pub fn read(file: &object::File) -> Vec<Extent> {
    let mut extents = Vec::new();
    if let Some(section) = file.section_by_name(".eh_frame")
        && let Ok(bytes) = section.data()
    {
        extents.extend(of_eh_frame(file, section.address(), bytes));
    }
    if let Some(section) = file.section_by_name(".ARM.exidx")
        && let Ok(bytes) = section.data()
    {
        extents.extend(
            of_exidx(section.address(), bytes)
                .into_iter()
                .map(Extent::plain),
        );
    }
    extents
}

fn of_eh_frame(file: &object::File, address: u64, bytes: &[u8]) -> Vec<Extent> {
    let endian = if file.is_little_endian() {
        RunTimeEndian::Little
    } else {
        RunTimeEndian::Big
    };
    let mut table = EhFrame::new(bytes, endian);
    table.set_address_size(if file.is_64() { 8 } else { 4 });
    let bases = BaseAddresses::default().set_eh_frame(address);
    let mut entries = table.entries(&bases);
    let mut extents = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        // The entry of a signal frame starts a byte before its code.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
            && !entry.is_signal_trampoline()
        {
            extents.push(Extent {
                span: Span::new(entry.initial_address(), entry.len()),
                has_landing_pads: entry.lsda().is_some(),
            });
        }
    }
    extents
}

/// Each entry starts with 31 bits of distance to its function, which reaches to that of the next.
fn of_exidx(address: u64, bytes: &[u8]) -> Vec<Span> {
    let start = |(place, entry): (u64, &[u8])| {
        let distance = (Little.number(&entry[..4]) as i32) << 1 >> 1;
        place.wrapping_add_signed(distance.into()) & !1
    };
    let places = (0..).map(|index: u64| address.wrapping_add(8 * index));
    let starts = Vec::from_iter(places.zip(bytes.chunks_exact(8)).map(start));
    let pairs = starts.windows(2);
    pairs
        .map(|pair| Span::new(pair[0], pair[1].saturating_sub(pair[0])))
        .collect()
}
