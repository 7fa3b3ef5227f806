//! The types of a kernel and its modules, by name.

use std::collections::HashMap;

use super::essential_name;
use crate::ByteOrder;
use crate::bitfield::btf::{Btf, Kind, Type};

/// What programs are relocated against.
pub struct Kernel<'a> {
    btf: &'a Btf<'a>,
    modules: Vec<&'a Btf<'a>>,
    /// By a name that programs use: the kernel's own types, and then the modules'.
    types: HashMap<String, [Vec<Type<'a>>; 2]>,
}

impl<'a> Kernel<'a> {
    /// Finds the types that have these names, which must have no flavour.
    pub fn new(btf: &'a Btf<'a>, names: impl IntoIterator<Item = String>) -> Self {
        let types = names.into_iter().map(|name| (name, Default::default()));
        let mut kernel = Self {
            btf,
            modules: Vec::new(),
            types: types.collect(),
        };
        kernel.index(btf, 0);
        kernel
    }

    /// Adds a module's split BTF.
    pub fn add_module(&mut self, module: &'a Btf<'a>) {
        self.modules.push(module);
        self.index(module, 1);
    }

    fn index(&mut self, btf: &'a Btf<'a>, owner: usize) {
        for ty in btf.types().filter(|ty| can_be_candidate(*ty)) {
            if let Some(found) = self.types.get_mut(essential_name(&ty.name())) {
                found[owner].push(ty);
            }
        }
    }

    /// Its byte order.
    pub fn byte_order(&self) -> ByteOrder {
        self.btf.byte_order()
    }

    /// The types that could stand for one of a program's. Modules count only if the kernel itself has none.
    pub fn candidates(&self, local: Type) -> Vec<Type<'a>> {
        for types in self
            .types
            .get(essential_name(&local.name()))
            .into_iter()
            .flatten()
        {
            let found =
                Vec::from_iter(types.iter().copied().filter(|ty| ty.kind() == local.kind()));
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }

    /// Whether it declares a function or a variable.
    pub fn has_symbol(&self, name: &str) -> bool {
        let mut types = [self.btf]
            .into_iter()
            .chain(self.modules.iter().copied())
            .flat_map(Btf::types);
        types.any(|ty| matches!(ty.kind(), Kind::Function | Kind::Variable) && ty.name() == name)
    }

    /// Before Linux 6.8 the verifier checks a global function even if no call of it can run.
    pub fn verifies_uncalled_functions(&self) -> bool {
        let mut structs = self.btf.types().filter(|ty| ty.kind() == Kind::Struct);
        let state = structs.find(|ty| ty.name() == "bpf_func_info_aux");
        state.is_some_and(|state| state.members().all(|member| member.name != "called"))
    }
}

fn can_be_candidate(ty: Type) -> bool {
    matches!(
        ty.kind(),
        Kind::Struct
            | Kind::Union
            | Kind::Enum
            | Kind::Typedef
            | Kind::Int
            | Kind::Float
            | Kind::Forward
    )
}
