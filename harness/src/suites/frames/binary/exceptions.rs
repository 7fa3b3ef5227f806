//! The table of call sites by which C++, Rust and C's cleanups say where an exception lands.

use understudy_model::cpu::Span;

use super::Binary;
use super::reader::{Damage, Reader, encoding};

/// Each range of calls with its landing pad, in order. `function` is the code that the table at `address` is for.
pub fn landing_pads(binary: &Binary, function: Span, address: u64) -> Vec<(Span, u64)> {
    let bytes = binary.headers.from(&binary.data, address);
    let table = Reader::new(binary.headers.arch(), address, bytes.unwrap_or_default());
    // The format belongs to the language, so one that makes no sense here is another language's.
    read(table, function).unwrap_or_default()
}

fn read(mut table: Reader, function: Span) -> Result<Vec<(Span, u64)>, Damage> {
    let mut pad_base = function.address;
    let base_encoding = table.byte()?;
    if base_encoding != encoding::OMITTED {
        pad_base = table.pointer(base_encoding)?;
    }
    let has_types = table.byte()? != encoding::OMITTED;
    if has_types {
        table.uleb()?;
    }
    let site_encoding = table.byte()?;
    let len = table.uleb()?;
    let mut sites = table.take(len)?;

    let mut pads = Vec::new();
    let mut end = function.address;
    while !sites.is_empty() {
        let start = function.address.wrapping_add(sites.number(site_encoding)?);
        let calls = Span::new(start, sites.number(site_encoding)?);
        let pad = sites.number(site_encoding)?;
        sites.uleb()?;
        // The length may take in the tables of the function's other parts.
        if start < end || !function.covers(calls) {
            break;
        }
        end = calls.end();
        if pad != 0 {
            pads.push((calls, pad_base.wrapping_add(pad)));
        }
    }
    Ok(pads)
}
