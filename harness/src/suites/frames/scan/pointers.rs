//! The words that the loader fills in.

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use understudy_model::ByteOrder::Little;

use crate::frames::binary::Binary;

/// Both lists are in the order of their addresses.
#[derive(Default)]
pub struct Pointers {
    /// A word, and the address in the file that it gets.
    pub targets: Vec<(u64, u64)>,
    /// A word, and the symbol whose address it gets.
    imports: Vec<(u64, String)>,
}

impl Pointers {
    pub fn of_object(imports: Vec<(u64, String)>) -> Self {
        Self {
            targets: Vec::new(),
            imports,
        }
    }

    pub fn read(binary: &Binary, file: &object::File) -> Self {
        let mut pointers = Self::default();
        let symbols = file.dynamic_symbol_table();
        for (place, relocation) in file.dynamic_relocations().into_iter().flatten() {
            match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    let symbol = symbols
                        .as_ref()
                        .and_then(|all| all.symbol_by_index(index).ok());
                    if let Some(name) = symbol.and_then(|symbol| symbol.name().ok()) {
                        pointers.imports.push((place, name.to_owned()));
                    }
                }
                _ if relocation.has_implicit_addend() => {
                    let bytes = binary.headers.from(&binary.data, place).unwrap_or_default();
                    if let Some(stored) = bytes.get(..binary.headers.arch().word_size() as usize) {
                        pointers.targets.push((place, Little.number(stored)));
                    }
                }
                _ => pointers.targets.push((place, relocation.addend() as u64)),
            }
        }
        pointers.targets.sort_unstable();
        pointers.imports.sort_unstable();
        pointers
    }

    pub fn target(&self, place: u64) -> Option<u64> {
        find(&self.targets, place).copied()
    }

    pub fn import(&self, place: u64) -> Option<&str> {
        find(&self.imports, place).map(String::as_str)
    }
}

fn find<T>(sorted: &[(u64, T)], wanted: u64) -> Option<&T> {
    let index = sorted.binary_search_by_key(&wanted, |(place, _)| *place);
    Some(&sorted[index.ok()?].1)
}
