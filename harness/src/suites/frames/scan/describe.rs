//! The words and pictures of a scan's findings. No verdict depends on them.

use understudy_model::frames::scan::{
    self, Claimed, Discrepancy, Distance, Image, Location, Mistake, Verdict,
};
use understudy_model::frames::{Arch, slot};

use super::functions::Function;
use crate::frames::describe::{Listed, REACH, disassembler, in_columns, in_order, name};
use crate::report::{Line, Picture};

/// The instructions around one, with the table's rule for the CFA wherever it changes.
///
/// `instructions` are those of the function, and `pointer` has its Thumb bit.
pub fn listing(
    function: &Function,
    instructions: &[(u64, Verdict)],
    pointer: u64,
    table: &str,
    label: &str,
) -> Vec<Line> {
    let (file, arch) = (function.file, function.file.arch());
    let focus = arch.code_address(pointer);
    let thumb_bit = pointer - focus;
    let disassembler = disassembler(arch, thumb_bit == 1);
    let position = instructions.partition_point(|(address, _)| *address < focus);
    let shown = instructions[position.saturating_sub(REACH)..].iter();
    let shown = shown.take(position.min(REACH) + REACH + 1);

    let region = file.region(focus);
    let description = region.descriptions.iter().find(|one| one.table == table);
    let mut listed = Vec::new();
    let mut last_rule = None;
    for &(address, _) in shown {
        let mut rule = None;
        if region.span.contains(address)
            && let Some(description) = description
            && let Some(position) = description.position(address)
        {
            rule = Some(description.steps[position].row.cfa_text(arch));
        }
        let change = if rule == last_rule {
            None
        } else {
            rule.clone()
        };
        let code = file.code(address);
        let text = match disassembler.decode(address, code) {
            Some((_, text)) => text,
            None => format!(
                "({})",
                hex::encode(&code[..scan::instruction_len(file, address | thumb_bit)])
            ),
        };
        listed.push(Listed {
            place: function.location(address),
            text,
            rule: change.unwrap_or_default(),
            is_focus: address == focus,
        });
        last_rule = rule;
    }
    in_columns(&listed, label)
}

/// Where each wrong value is, beside what the rule gives.
pub fn comparison(arch: Arch, mistake: &Mistake) -> Picture {
    let of_slot = |slot| mistake.discrepancies.iter().find(|one| one.slot == slot);
    let rows = in_order(mistake.slots())
        .filter_map(of_slot)
        .map(|discrepancy| {
            [
                format!("caller's {}", name(arch, discrepancy.slot)),
                location(arch, discrepancy),
                claimed(arch, discrepancy.claimed),
            ]
        });
    Picture::table(["", "is really", "the rule gives"], rows)
}

fn distance(Distance { granules, bytes }: Distance) -> String {
    if granules == 0 {
        format!("{bytes:+}")
    } else {
        format!("{bytes:+}{granules:+}*VG")
    }
}

fn location(arch: Arch, discrepancy: &Discrepancy) -> String {
    match discrepancy.location {
        Location::Register(holder, offset) if discrepancy.slot == slot::SP => {
            format!("{}{}", arch.name_of(holder), distance(offset))
        }
        Location::Register(holder, _) => format!("in {}", arch.name_of(holder)),
        Location::Frame(offset) => format!("at the caller's sp{}", distance(offset)),
        Location::Elsewhere => "in memory".into(),
        Location::Lost => "copied elsewhere".into(),
        Location::Destroyed => "overwritten".into(),
    }
}

fn claimed(arch: Arch, claimed: Claimed) -> String {
    match claimed {
        Claimed::Callers(slot) => format!("the caller's {}", name(arch, slot)),
        Claimed::Signed => "the pc with its signature".into(),
        Claimed::Unsigned => "a pc that it calls signed, and that is not".into(),
        Claimed::Stack(offset) => format!("the caller's sp{}", distance(offset)),
        Claimed::Moving => "an address that depends on how far sp has moved".into(),
        Claimed::Exposed => "a word below sp, which a signal may have overwritten".into(),
        Claimed::Nothing => "nothing: it says that there is no caller".into(),
        Claimed::Other => "another value".into(),
    }
}
