//! Follows every path of one function, until no state at any instruction changes.
//!
//! Where paths meet with the same stack pointer, their states are joined. Others are kept apart, up to a bound.

mod calls;
mod conclude;
mod dispatch;
mod transfer;
mod verdicts;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::conventions::Reliance;
use super::coverage::Verdict;
use super::graph::{Graph, Point};
use super::jump_table::{JumpTable, TableReader};
use super::listing::Listing;
use super::state::State;
use super::summary::Summary;
use super::survey::{Standing, Survey};
use super::value::{Base, Value};
use crate::code::instruction::{Condition, Control, Effect, SP, Target};
use crate::cpu::Span;
pub use conclude::Outcome;
use verdicts::{Assessment, Suspicion};

/// The most stack depths with which paths through one instruction are followed separately.
pub const DEPTHS_MAX: usize = 4;
/// The most steps for each instruction of a function.
pub const STEPS_PER_INSTRUCTION_MAX: usize = 200;

/// Where a node starts.
#[derive(Clone, Copy)]
enum Head {
    Line(u32),
    /// All jumps through one table share a node, or an interpreter would take the square of its size.
    Table(u32),
}

/// The state of some paths at the start of a straight run.
struct Node {
    head: Head,
    state: State,
    /// The stack pointer of all its paths. A node without one takes those that have none of their own.
    depth: Option<Value>,
    /// Whether its paths count only if they turn out to return properly.
    is_tentative: bool,
    is_queued: bool,
    /// What holds on every path that has come here, and so holds of their join.
    assessment: Assessment,
    /// The instruction that first led here.
    origin: Option<u64>,
    /// The next node with the same head.
    sibling: Option<u32>,
}

/// A path, where it is being followed.
#[derive(Clone, Copy)]
struct Cursor {
    node: u32,
    line: u32,
    is_tentative: bool,
    /// What the tables get wrong there.
    assessment: Assessment,
}

/// An edge that may not exist. It is looked at once all the others have been followed.
struct Doubt {
    from: Cursor,
    to: u32,
    state: State,
    trust: Trust,
}

/// What is done with a doubtful edge, according to whether another path leads to the same place.
#[derive(Clone, Copy)]
enum Trust {
    /// It is tried, unless another path leads there.
    Faint,
    /// It is tried.
    Likely,
    /// It is taken as real, unless another path leads there.
    LastResort,
    /// It is taken as real, or tried if another path leads there.
    Strong,
}

struct Dispatch {
    table: JumpTable,
    /// The first jump that uses it.
    line: u32,
    node: Option<u32>,
}

pub struct Walk<'a, 'b> {
    survey: &'a mut Survey<'b>,
    listing: &'a mut Listing<'b>,
    entry: u64,
    standing: Standing,
    nodes: Vec<Node>,
    /// Nodes by their distance from the entry, so that paths have mostly met before they go on.
    queue: BinaryHeap<Reverse<(u64, u32)>>,
    doubts: Vec<Doubt>,
    graph: Graph,
    dispatches: Vec<Dispatch>,
    dispatch_by_value: FxHashMap<Value, u32>,
    table_reader: TableReader,
    /// Each step: its node, its line, and the verdict if nothing is wrong.
    steps: Vec<(u32, u32, Verdict)>,
    suspicions: Vec<Suspicion>,
    calls: Vec<(u64, Reliance)>,
    data: Vec<Span>,
    /// Each region that starts as a function does and is jumped to with a frame, with that start.
    intruded: Vec<(u32, u64)>,
    summary: Summary,
    /// How many of the exits run straight on into another function.
    run_ons: usize,
    /// Whether a path has met something that suggests that this is no code.
    is_implausible: bool,
    /// Whether a table has led out of its region to where the unwind table disagrees, which may be another function.
    may_have_strayed: bool,
}

impl<'a, 'b> Walk<'a, 'b> {
    pub fn new(
        survey: &'a mut Survey<'b>,
        listing: &'a mut Listing<'b>,
        entry: u64,
        standing: Standing,
    ) -> Self {
        // Most functions need no more, and so never move these lists.
        const USUAL_NODES: usize = 32;
        const USUAL_STEPS: usize = 256;
        let mut graph = Graph::default();
        graph.edges.reserve(USUAL_NODES);
        Self {
            survey,
            listing,
            entry,
            standing,
            nodes: Vec::with_capacity(USUAL_NODES),
            queue: BinaryHeap::new(),
            doubts: Vec::new(),
            graph,
            dispatches: Vec::new(),
            dispatch_by_value: FxHashMap::default(),
            table_reader: TableReader::default(),
            steps: Vec::with_capacity(USUAL_STEPS),
            suspicions: Vec::new(),
            calls: Vec::new(),
            data: Vec::new(),
            intruded: Vec::new(),
            summary: Summary::ENDLESS,
            run_ons: 0,
            is_implausible: false,
            may_have_strayed: false,
        }
    }

    pub fn run(mut self) -> Outcome {
        let Some(first) = self.listing.line(self.entry) else {
            return self.conclude();
        };
        let state = State::at_entry(self.survey.arch);
        self.listing[first].is_target = true;
        self.merge(Head::Line(first), &state, false, None);
        loop {
            while let Some(Reverse((_, node))) = self.queue.pop() {
                if self.steps.len() > STEPS_PER_INSTRUCTION_MAX * self.listing.lines.len() {
                    return self.give_up();
                }
                if self.is_implausible && self.standing == Standing::Guessed {
                    return self.conclude();
                }
                self.follow(node);
            }
            let Some(doubt) = self.doubts.pop() else {
                return self.conclude();
            };
            self.settle(doubt);
        }
    }

    fn settle(&mut self, doubt: Doubt) {
        let mut from = doubt.from;
        let is_reached = self.listing[doubt.to].is_reached;
        match (doubt.trust, is_reached) {
            (Trust::Faint | Trust::LastResort, true) => return,
            (Trust::LastResort | Trust::Strong, false) => {}
            _ => from.is_tentative = true,
        }
        self.arrive(from, doubt.to, &doubt.state);
    }

    fn point(&self, cursor: Cursor) -> Point {
        Point {
            node: cursor.node,
            pointer: self.listing[cursor.line].pointer,
        }
    }

    /// Takes an edge to an instruction.
    fn arrive(&mut self, from: Cursor, to: u32, state: &State) {
        self.listing[to].is_target = true;
        if state.assumption.is_some() && self.listing[to].instruction.condition.is_none() {
            let mut state = state.clone();
            state.assumption = None;
            return self.arrive(from, to, &state);
        }
        self.enter(from, Head::Line(to), state);
    }

    fn enter(&mut self, from: Cursor, head: Head, state: &State) {
        let point = self.point(from);
        self.summary.kept &= !state.written;
        let node_count = self.nodes.len();
        let node = self.merge(head, state, from.is_tentative, Some(point.pointer));
        let is_new = self.nodes.len() > node_count;
        let holds = matches!(head, Head::Line(line) if from.assessment.holds(self.listing[line].rules, state));
        if !holds || self.nodes[node as usize].depth.is_none() {
            self.nodes[node as usize].assessment = Assessment::NONE;
        } else if is_new {
            self.nodes[node as usize].assessment = from.assessment;
        }
        self.graph.edges.push((point, node));
    }

    /// Adds a state to the node of a head that it belongs to, and returns that.
    fn merge(&mut self, head: Head, state: &State, is_tentative: bool, origin: Option<u64>) -> u32 {
        let (first, line) = match head {
            Head::Line(line) => (self.listing[line].node, line),
            Head::Table(table) => {
                let dispatch = &self.dispatches[table as usize];
                (dispatch.node, dispatch.line)
            }
        };
        let (depth, found) = self.choose_node(first, state, is_tentative);
        let index = found.unwrap_or(self.nodes.len() as u32);
        if let Some(node) = self.nodes.get_mut(index as usize) {
            if !node.state.absorb(state, line as u16) || node.is_queued {
                return index;
            }
        } else {
            self.nodes.push(Node {
                head,
                state: state.clone(),
                depth,
                is_tentative,
                is_queued: false,
                assessment: Assessment::NONE,
                origin,
                sibling: first,
            });
            match head {
                Head::Line(line) => self.listing[line].node = Some(index),
                Head::Table(table) => self.dispatches[table as usize].node = Some(index),
            }
        }
        self.nodes[index as usize].is_queued = true;
        let distance = self.listing[line].pointer.wrapping_sub(self.entry);
        self.queue.push(Reverse((distance, index)));
        index
    }

    /// The depth under which a state is kept, and the node that has it already.
    fn choose_node(
        &self,
        first: Option<u32>,
        state: &State,
        is_tentative: bool,
    ) -> (Option<Value>, Option<u32>) {
        let depth = Some(state.sp()).filter(|sp| sp.base() == Some(Base::Entry(SP)));
        let siblings = std::iter::successors(first, |node| self.nodes[*node as usize].sibling);
        let mut depths = 0;
        let mut shared = None;
        for index in siblings {
            let node = &self.nodes[index as usize];
            if node.is_tentative != is_tentative || node.state.assumption != state.assumption {
                continue;
            }
            if node.depth == depth {
                return (depth, Some(index));
            }
            if node.depth.is_some() {
                depths += 1;
            } else {
                shared = Some(index);
            }
        }
        if depths < DEPTHS_MAX {
            (depth, None)
        } else {
            (None, shared)
        }
    }

    /// Runs a node up to the next place where paths meet.
    fn follow(&mut self, index: u32) {
        let node = &mut self.nodes[index as usize];
        node.is_queued = false;
        let mut state = node.state.clone();
        let mut cursor = Cursor {
            node: index,
            line: 0,
            is_tentative: node.is_tentative,
            assessment: node.assessment,
        };
        cursor.line = match node.head {
            Head::Line(line) => line,
            Head::Table(table) => return self.dispatch(cursor, table, &state),
        };
        state.written = 0;
        loop {
            self.assess(&mut cursor, &mut state);
            let Some(next) = self.step(cursor, &mut state) else {
                return;
            };
            let line = &self.listing[next];
            let ends_assumption =
                state.assumption.is_some() && line.instruction.condition.is_none();
            if line.is_target || ends_assumption {
                return self.arrive(cursor, next, &state);
            }
            cursor.line = next;
        }
    }

    /// Runs one instruction, and returns the next if the path goes straight on.
    fn step(&mut self, cursor: Cursor, state: &mut State) -> Option<u32> {
        let instruction = self.listing[cursor.line].instruction;
        self.is_implausible |= instruction.is_unusual;
        if let Some(condition) = instruction.condition {
            match (state.decides(condition), instruction.control) {
                (Some(true), _) => {}
                (Some(false), _) => return self.fall_through(cursor, state),
                (None, Control::Jump(Target::Address(target))) => {
                    self.branch(cursor, condition, target, state);
                    return self.fall_through(cursor, state);
                }
                (None, _) => self.skip_on_other_path(cursor, condition, state),
            }
        }
        for effect in self.listing.effects(cursor.line) {
            state.apply(effect, self.survey.image, cursor.line as u16);
            if let Effect::LoadLiteral(_, address, width) = effect {
                self.data.push(Span::new(*address, width.len.into()));
            }
        }
        self.transfer(cursor, instruction.control, state)
    }

    /// Takes a conditional branch, and leaves the state of the path that does not.
    fn branch(&mut self, cursor: Cursor, condition: Condition, target: u64, state: &mut State) {
        if let Some((register, value)) = state.learns(condition) {
            let mut taken = state.clone();
            taken.set(register, value);
            self.jump(cursor, target, &taken);
        } else {
            self.jump(cursor, target, state);
        }
        if let Some((register, value)) = state.learns(condition.inverse()) {
            state.set(register, value);
        }
    }

    /// Parts from the path on which a conditional instruction does nothing.
    fn skip_on_other_path(&mut self, cursor: Cursor, condition: Condition, state: &mut State) {
        let mut skipping = state.clone();
        skipping.assume(condition.inverse());
        if let Some(next) = self.fall_through(cursor, &skipping) {
            self.arrive(cursor, next, &skipping);
        }
        state.assume(condition);
    }
}
