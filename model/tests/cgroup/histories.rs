//! Every short history over a small alphabet, with the kernel's late steps anywhere in it.

use stateright::{Checker, Model, Property};
use understudy_model::cgroup::script::Op;
use understudy_model::cgroup::{
    Access, Cgroupfs, Errno, INIT, Kernel, Layout, Step, TaskState, World,
};

const LEN: u8 = 8;

#[derive(Clone, Debug, PartialEq)]
enum Action {
    Call(Op),
    Late(Step),
}

/// Keeping the length in the state makes the search complete in any order.
#[derive(Clone, Debug, PartialEq, Hash)]
struct State {
    fs: Cgroupfs,
    len: u8,
}

struct Histories {
    start: Cgroupfs,
    alphabet: Vec<Op>,
    witnesses: Vec<Property<Self>>,
}

impl Model for Histories {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![State {
            fs: self.start.clone(),
            len: 0,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if state.len < LEN {
            actions.extend(self.alphabet.iter().cloned().map(Action::Call));
            actions.extend(state.fs.pending().into_iter().map(Action::Late));
        }
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut fs = state.fs.clone();
        match action {
            Action::Call(op) => _ = fs.perform(&op),
            Action::Late(step) => fs.step(step).unwrap(),
        }
        (fs != state.fs).then_some(State {
            fs,
            len: state.len + 1,
        })
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let sound = Property::<Self>::always("the invariants hold", |_, state| {
            state.fs.broken_invariant().is_none()
        });
        let settles =
            Property::<Self>::always("settling leaves nobody on the way out", |_, state| {
                let mut fs = state.fs.clone();
                fs.settle();
                fs.broken_invariant().is_none()
                    && (2..5).all(|pid| fs.task_state(pid) != Some(TaskState::Dying))
            });
        [sound, settles]
            .into_iter()
            .chain(self.witnesses.iter().cloned())
            .collect()
    }
}

fn write(path: &str, text: &str) -> Op {
    Op::Write(path.into(), text.into())
}

fn reads(state: &State, path: &str, part: &str) -> bool {
    state
        .fs
        .clone()
        .read_to_string(path)
        .is_ok_and(|text| text.contains(part))
}

fn refuses(state: &State, op: Op, errno: Errno) -> bool {
    state
        .fs
        .clone()
        .perform(&op)
        .is_err_and(|refusal| refusal.errno == errno)
}

/// Starts with process 2 and its thread 3 in the roots.
fn check(world: World, prelude: &[Op], alphabet: Vec<Op>, witnesses: Vec<Property<Histories>>) {
    let mut start = Cgroupfs::new(world);
    [Op::Fork(INIT, 2), Op::Thread(2, 3)]
        .iter()
        .chain(prelude)
        .for_each(|op| _ = start.perform(op).unwrap());
    start.set_lagging(true);
    let checker = Histories {
        start,
        alphabet,
        witnesses,
    }
    .checker()
    .spawn_bfs()
    .join();
    checker.assert_properties();
    println!("{} states", checker.unique_state_count());
}

fn nested(root: &str) -> Vec<Op> {
    ["a", "a/b"]
        .map(|name| Op::Mkdir((&format!("{root}{name}")).into(), 0o755))
        .into()
}

#[test]
fn controllers_and_threads() {
    let mut alphabet = vec![
        Op::Rmdir("a/b".into()),
        Op::Mkdir("a/b".into(), 0o755),
        Op::Fork(2, 4),
        Op::Kill(2),
        Op::Reap(2),
    ];
    alphabet.extend(
        ["+pids", "-pids", "+memory", "-memory"]
            .map(|change| write("a/cgroup.subtree_control", change)),
    );
    alphabet.extend(["a", "a/b"].iter().flat_map(|cgroup| {
        [("procs", "2"), ("threads", "3"), ("type", "threaded")]
            .map(|(file, text)| write(&format!("{cgroup}/cgroup.{file}"), text))
    }));
    alphabet.extend([
        write("a/pids.max", "2"),
        write("cgroup.subtree_control", "-pids"),
    ]);
    let witnesses = vec![
        Property::sometimes("a process is split", |_, state| {
            reads(state, "a/cgroup.threads", "2") && reads(state, "a/b/cgroup.threads", "3")
        }),
        Property::sometimes("a domain is invalid", |_, state| {
            reads(state, "a/b/cgroup.type", "invalid")
        }),
        Property::sometimes("a fork is refused", |_, state| {
            reads(state, "a/pids.events", "max 1")
        }),
        Property::sometimes("a process keeps a controller off", |_, state| {
            refuses(
                state,
                write("a/cgroup.subtree_control", "+memory"),
                Errno::EBUSY,
            )
        }),
    ];
    let prelude = [
        nested(""),
        vec![write("cgroup.subtree_control", "+pids +memory")],
    ]
    .concat();
    check(
        World::default().kernel(Kernel::V6_12),
        &prelude,
        alphabet,
        witnesses,
    );
}

#[test]
fn freezing_killing_and_removing() {
    let mut alphabet = vec![
        Op::Rmdir("a/b".into()),
        Op::Fork(2, 4),
        Op::ExitThread(2),
        Op::Reap(2),
        write("a/cgroup.kill", "1"),
    ];
    alphabet.extend(["a", "a/b"].iter().flat_map(|cgroup| {
        [("procs", "2"), ("freeze", "1"), ("freeze", "0")]
            .map(|(file, text)| write(&format!("{cgroup}/cgroup.{file}"), text))
    }));
    let witnesses = vec![
        Property::sometimes("a parent is frozen", |_, state| {
            reads(state, "a/cgroup.events", "populated 1\nfrozen 1")
        }),
        Property::sometimes("an empty list is busy", |_, state| {
            !reads(state, "a/b/cgroup.procs", "\n")
                && refuses(state, Op::Rmdir("a/b".into()), Errno::EBUSY)
        }),
        Property::sometimes("an open file has gone", |_, state| {
            refuses(state, Op::ReadFrom(0, 1), Errno::ENODEV)
        }),
        Property::sometimes("a zombie's cgroup has gone", |_, state: &State| {
            state
                .fs
                .proc_pid_cgroup(2)
                .is_ok_and(|text| text.ends_with(b"(deleted)\n"))
        }),
    ];
    let rest = [
        write("a/b/cgroup.procs", "2"),
        Op::Open(0, "a/b/cgroup.events".into(), Access::Read),
    ];
    check(
        World::default(),
        &[nested(""), rest.into()].concat(),
        alphabet,
        witnesses,
    );
}

#[test]
fn two_v1_hierarchies() {
    let mut alphabet = vec![
        Op::Fork(2, 4),
        Op::ExitThread(3),
        Op::Reap(2),
        write("pids/a/pids.max", "2"),
    ];
    for root in ["freezer", "pids"] {
        alphabet.extend([
            write(&format!("{root}/a/b/tasks"), "3"),
            write(&format!("{root}/a/cgroup.procs"), "2"),
        ]);
        alphabet.push(Op::Rmdir((&format!("{root}/a/b")).into()));
    }
    alphabet.extend(["FROZEN", "THAWED"].map(|state| write("freezer/a/freezer.state", state)));
    let witnesses = vec![
        Property::sometimes("freezing takes time", |_, state| {
            reads(state, "freezer/a/freezer.state", "FREEZING")
        }),
        Property::sometimes("a move passes the limit", |_, state| {
            reads(state, "pids/a/pids.max", "2") && reads(state, "pids/a/pids.current", "3")
        }),
    ];
    let world = World::default().kernel(Kernel::V5_10).layout(Layout::V1);
    check(
        world,
        &[nested("freezer/"), nested("pids/")].concat(),
        alphabet,
        witnesses,
    );
}
