//! The numbers in an object's variables that are set at load time.

use understudy_model::bitfield::btf::{Kind, Type};
use understudy_model::bitfield::program::{Code, Setting};

/// How many parts of one variable get names. The others may have any value.
const PARTS_MAX: usize = 256;

pub fn is_volatile(mut ty: Type) -> bool {
    for _ in 0..PARTS_MAX {
        match ty.kind() {
            Kind::Volatile => return true,
            Kind::Const | Kind::Typedef | Kind::Array | Kind::OtherQualifier => ty = ty.inner(),
            _ => break,
        }
    }
    false
}

/// Makes a setting of each number in a variable.
pub fn add_variable(
    code: &mut Code,
    area: usize,
    name: &str,
    ty: Type,
    offset: u64,
    has_initial_value: bool,
) {
    let area = &mut code.areas[area];
    if offset > area.bytes.len() as u64 {
        return;
    }
    area.variables
        .push(offset as i64..(offset + ty.size().unwrap_or(0)) as i64);
    let mut parts = vec![(name.to_owned(), ty.underlying(), offset)];
    let mut next = 0;
    while let Some((name, ty, offset)) = parts.get(next).cloned() {
        next += 1;
        let room = PARTS_MAX.saturating_sub(parts.len());
        let size = ty.size().unwrap_or(0);
        if ty.kind() == Kind::Array {
            let each = ty.inner().size().unwrap_or(0);
            for index in (0..u64::from(ty.length())).take(room) {
                parts.push((
                    format!("{name}[{index}]"),
                    ty.inner().underlying(),
                    offset + index * each,
                ));
            }
        } else if ty.is_record() {
            for member in ty
                .members()
                .filter(|member| member.bit_width.is_none())
                .take(room)
            {
                let name = format!("{name}.{}", member.name)
                    .trim_end_matches('.')
                    .to_owned();
                parts.push((name, member.ty.underlying(), offset + member.bit_offset / 8));
            }
        } else if (1..=8).contains(&size)
            && let Some(bytes) = area.bytes.get(offset as usize..(offset + size) as usize)
        {
            area.settings.insert(offset as i64, code.settings.len());
            code.settings.push(Setting {
                name,
                size: size as u8,
                is_signed: ty.is_signed(),
                is_bool: ty.name() == "_Bool",
                initial: if has_initial_value {
                    Some(code.order.number(bytes))
                } else {
                    None
                },
            });
        }
    }
}
