//! `.eh_frame` and `.debug_frame`, through gimli.

use std::cell::OnceCell;
use std::rc::Rc;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    EvaluationResult,
};
use gimli::{
    LittleEndian, RegisterRule, UnwindContext, UnwindExpression, UnwindOffset, UnwindSection,
    Value, Vendor,
};
use object::elf::{PF_X, PT_GNU_EH_FRAME};
use understudy_model::cpu::Span;
use understudy_model::frames::row::{Cfa, Expression, Place, Row};
use understudy_model::frames::{Arch, Memory, Registers, slot};
use understudy_sim::cpu::linux::Headers;

use super::{CORRUPT_TABLES, around, section};
use crate::error::{Context, Error, Result};

const EH_FRAME: &str = ".eh_frame";
const DEBUG_FRAME: &str = ".debug_frame";
/// An expression that runs longer is in a loop.
const OPERATIONS_MAX: u32 = 1000;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Failure = Box<dyn std::error::Error + Send + Sync>;
/// A row with its first address.
type PlacedRow = (u64, Rc<Row>);
type Rows = Vec<PlacedRow>;

/// A frame description entry, whose rows are worked out when they are first needed.
struct Entry {
    span: Span,
    offset: usize,
    rows: OnceCell<Result<Rows>>,
}

struct Table {
    name: &'static str,
    bytes: Vec<u8>,
    bases: BaseAddresses,
    entries: Vec<Entry>,
}

pub struct Tables {
    arch: Arch,
    /// `.eh_frame` comes first, and wins where both cover an address.
    tables: Vec<Table>,
}

/// Runs the same generic code on either kind of section.
macro_rules! with_section {
    ($arch:expr, $table:expr, |$section:ident| $body:expr) => {
        if $table.name == EH_FRAME {
            with_section!(@ EhFrame, $arch, $table, $section, $body)
        } else {
            with_section!(@ DebugFrame, $arch, $table, $section, $body)
        }
    };
    (@ $kind:ident, $arch:expr, $table:expr, $section:ident, $body:expr) => {{
        let mut $section = $kind::new(&$table.bytes, LittleEndian);
        $section.set_address_size($arch.word_size() as u8);
        $section.set_vendor(if $arch == Arch::Aarch64 { Vendor::AArch64 } else { Vendor::Default });
        $body
    }};
}

/// `.eh_frame` as a running program finds it, for a file that has lost its section headers.
fn eh_frame_by_segment<'a>(headers: &Headers, data: &'a [u8]) -> Option<(u64, &'a [u8])> {
    let address = headers.find(PT_GNU_EH_FRAME)?.in_memory.address;
    let (bases, word) = (
        BaseAddresses::default().set_eh_frame_hdr(address),
        headers.arch.word_size() as u8,
    );
    let header = EhFrameHdr::new(headers.from(data, address)?, LittleEndian)
        .parse(&bases, word)
        .ok()?;
    let start = header.eh_frame_ptr().direct().ok()?;
    Some((start, headers.from(data, start)?))
}

impl Tables {
    pub fn read(headers: &Headers, data: &[u8], files: &[object::File]) -> Result<Self> {
        let by_segment =
            || eh_frame_by_segment(headers, data).map(|(address, bytes)| (address, bytes.into()));
        let found = [
            (EH_FRAME, section(files, EH_FRAME)?.or_else(by_segment)),
            (DEBUG_FRAME, section(files, DEBUG_FRAME)?),
        ];
        let mut tables = Vec::new();
        for (name, (address, bytes)) in found
            .into_iter()
            .filter_map(|(name, found)| Some((name, found?)))
        {
            let bases = BaseAddresses::default().set_eh_frame(address);
            let mut table = Table {
                name,
                bytes: bytes.into_owned(),
                bases,
                entries: Vec::new(),
            };
            let entries =
                with_section!(headers.arch, table, |section| index(&section, &table.bases));
            table.entries = entries.context(format_args!("{CORRUPT_TABLES}: {name}"))?;
            // A linker leaves the entries of code that it has dropped.
            let is_code = |address| {
                headers
                    .loaded()
                    .any(|one| one.flags & PF_X != 0 && one.in_memory.contains(address))
            };
            table.entries.retain(|entry| {
                entry.span.len > 0 && entry.span.address > 0 && is_code(entry.span.address)
            });
            table.entries.sort_by_key(|entry| entry.span.address);
            tables.push(table);
        }
        Ok(Self {
            arch: headers.arch,
            tables,
        })
    }

    /// The entry around an address, or the gap between two.
    pub fn around(&self, address: u64) -> Span {
        let spans = self
            .tables
            .iter()
            .map(|table| around(&table.entries, |entry| entry.span, address).0);
        spans.fold(Span::new(0, u64::MAX), |a, b| {
            let start = a.address.max(b.address);
            Span::new(start, a.end().min(b.end()) - start)
        })
    }

    /// The rules at an address, and the name of their section.
    pub fn row(&self, address: u64) -> Result<Option<(Rc<Row>, &'static str)>> {
        let Some(([.., (_, row)], name)) = self.rows_up_to(address)? else {
            return Ok(None);
        };
        Ok(Some((row.clone(), name)))
    }

    /// Whether the entry around an address has signed the return address by then, even if it is signed no longer.
    pub fn has_signed_by(&self, address: u64) -> bool {
        let Ok(Some((rows, _))) = self.rows_up_to(address) else {
            return false;
        };
        rows.iter().any(|(_, row)| row.is_signed)
    }

    /// The rows of the entry around an address that start at or before it, and the name of their section.
    fn rows_up_to(&self, address: u64) -> Result<Option<(&[PlacedRow], &'static str)>> {
        let found = self.tables.iter().find_map(|table| {
            Some((
                table,
                around(&table.entries, |entry| entry.span, address).1?,
            ))
        });
        let Some((table, index)) = found else {
            return Ok(None);
        };
        let entry = &table.entries[index];
        let rows = entry.rows.get_or_init(|| {
            with_section!(self.arch, table, |section| rows(
                self.arch,
                &section,
                &table.bases,
                entry.offset
            ))
            .map_err(Error::caused_by)
        });
        let (name, start) = (table.name, entry.span.address);
        let rows = rows.as_ref().map_err(Error::clone).context(format_args!(
            "{CORRUPT_TABLES}: {name}, for the code at {start:#x}"
        ))?;
        let count = rows.partition_point(|(start, _)| *start <= address);
        Ok(Some((&rows[..count], name)))
    }
}

fn index<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> gimli::Result<Vec<Entry>> {
    let (mut all, mut entries) = (section.entries(bases), Vec::new());
    while let Some(one) = all.next()? {
        if let CieOrFde::Fde(partial) = one {
            let entry = partial.parse(S::cie_from_offset)?;
            let span = Span::new(entry.initial_address(), entry.len());
            entries.push(Entry {
                span,
                offset: entry.offset(),
                rows: OnceCell::new(),
            });
        }
    }
    Ok(entries)
}

fn rows<'a, S: UnwindSection<Bytes<'a>>>(
    arch: Arch,
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
) -> Result<Rows, Failure>
where
    S::Offset: UnwindOffset<usize>,
{
    let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset)?;
    let (returns, encoding) = (
        entry.cie().return_address_register(),
        entry.cie().encoding(),
    );
    let slot_of = |register: gimli::Register| {
        arch.slot_of(register.0)
            .ok_or(format!("it uses register {}", register.0))
    };
    let compile = |expression: &UnwindExpression<usize>| -> gimli::Result<Expression> {
        let code = expression.get(section)?.0.to_vec();
        Ok(Rc::new(move |registers, memory, cfa| {
            evaluate(&code, encoding, registers, memory, cfa)
        }))
    };
    let place = |rule: &RegisterRule<usize>| -> Result<Option<Place>, Failure> {
        Ok(Some(match rule {
            RegisterRule::SameValue => return Ok(None),
            RegisterRule::Offset(offset) => Place::Saved(*offset),
            RegisterRule::ValOffset(offset) => Place::Value(*offset),
            // What is kept in a register that samples lack cannot be checked.
            RegisterRule::Register(other) => {
                slot_of(*other).map_or(Place::Undefined, Place::Register)
            }
            RegisterRule::Expression(expression) => Place::SavedAt(compile(expression)?),
            RegisterRule::ValExpression(expression) => Place::Computed(compile(expression)?),
            _ => Place::Undefined,
        }))
    };
    let (mut context, mut rows) = (UnwindContext::new(), Rows::new());
    let mut table = entry.rows(section, bases, &mut context)?;
    while let Some(row) = table.next_row()? {
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Cfa::Offset(slot_of(*register)?, *offset)
            }
            CfaRule::Expression(expression) => Cfa::Computed(compile(expression)?),
        };
        let mut places = Vec::new();
        for (register, rule) in row.registers() {
            if let Some(slot) = arch.slot_of(register.0).filter(|slot| *slot <= slot::SP) {
                places.extend(place(rule)?.map(|place| (slot, place)));
            }
        }
        let return_address = match row
            .register(returns)
            .as_ref()
            .map(place)
            .transpose()?
            .flatten()
        {
            None if returns.0 != arch.dwarf_of(slot::LINK) => {
                slot_of(returns).map(Place::Register).ok()
            }
            other => other,
        };
        places.extend(return_address.map(|place| (slot::LINK, place)));
        places.sort_by_key(|(slot, _)| *slot);
        let is_signed =
            row.register(gimli::AArch64::RA_SIGN_STATE) == Some(RegisterRule::Constant(1));
        rows.push((
            row.start_address(),
            Rc::new(Row {
                cfa,
                places,
                is_signed,
            }),
        ));
    }
    Ok(rows)
}

fn evaluate(
    code: &[u8],
    encoding: gimli::Encoding,
    registers: &Registers,
    memory: &dyn Memory,
    cfa: Option<u64>,
) -> Option<u64> {
    let mut evaluation = gimli::Expression(Bytes::new(code, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(OPERATIONS_MAX);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.numbered(register.0)?))
            }
            EvaluationResult::RequiresMemory {
                address,
                size: size @ 1..=8,
                ..
            } => {
                evaluation.resume_with_memory(Value::Generic(memory.number(address, size.into())?))
            }
            _ => return None,
        };
    }
}
