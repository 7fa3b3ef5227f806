//! The paths that were followed through a function, and how each can end.
//!
//! Not every path in the code can run: a call may never return, and a table's length may be misjudged. Such a path
//! gives itself away, whatever the unwind table says, by returning with a stack that is not as the caller left it.

/// How a path leaves its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It returns or makes a tail call, with the stack as it must be.
    Proper,
    /// It returns with more or less on the stack, or to another address.
    Unbalanced,
    /// It goes on with another stack, as `longjmp` does.
    Switch,
    /// It jumps to an unknown address, or its stack has been lost sight of.
    Unknown,
}

/// An instruction within a node. A node runs straight, so its addresses rise.
#[derive(Clone, Copy)]
pub struct Point {
    pub node: u32,
    pub pointer: u64,
}

#[derive(Default)]
pub struct Graph {
    /// Each leads to the start of a node.
    pub edges: Vec<(Point, u32)>,
    pub exits: Vec<(Point, Exit)>,
}

/// For each kind of exit and each node, the last address from which such an exit can be reached.
pub struct Prospects([Vec<Option<u64>>; 4]);

impl Graph {
    pub fn has(&self, exit: Exit) -> bool {
        self.exits.iter().any(|(_, kind)| *kind == exit)
    }

    pub fn prospects(&mut self, node_count: usize) -> Prospects {
        self.edges.sort_unstable_by_key(|(_, to)| *to);
        let exits = [Exit::Proper, Exit::Unbalanced, Exit::Switch, Exit::Unknown];
        Prospects(exits.map(|exit| self.last_chances(exit, node_count)))
    }

    fn last_chances(&self, exit: Exit, node_count: usize) -> Vec<Option<u64>> {
        let mut last = vec![None; node_count];
        let exits = self.exits.iter().filter(|(_, kind)| *kind == exit);
        let mut pending = Vec::from_iter(exits.map(|(point, _)| *point));
        while let Some(Point { node, pointer }) = pending.pop() {
            let known = &mut last[node as usize];
            if known.is_none() {
                let first = self.edges.partition_point(|(_, to)| *to < node);
                let arriving = self.edges[first..].iter().take_while(|(_, to)| *to == node);
                pending.extend(arriving.map(|(from, _)| *from));
            }
            *known = Some(pointer).max(*known);
        }
        last
    }
}

impl Prospects {
    pub fn leads_to(&self, from: Point, exit: Exit) -> bool {
        self.0[exit as usize][from.node as usize] >= Some(from.pointer)
    }
}
