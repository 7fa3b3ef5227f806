use serde_json::{Value, json};
use understudy_model::cpu::{Executed, MemoryAccess, Register, Registers, Span, Stop};
use understudy_model::patch::oracle::{self, Breach, Execution};
use understudy_model::patch::{Case, Ending, Patch, Scene};

const SITE: u64 = 0x1000;
const HOOK: u64 = 0x2000;
const SP: u64 = 0x8000;
const X86: &str = "x86_64-sysv";
const ELF_V2: &str = "ppc64-elfv2";

fn case(abi: &str, context: Value) -> Case {
    serde_json::from_value(
        json!({"abi": abi, "site": "0x1000", "hook": "0x2000", "context": context}),
    )
    .unwrap()
}

fn named(breaches: impl IntoIterator<Item = Breach>) -> String {
    crate::named(breaches.into_iter().map(|breach| breach.violation))
}

/// A call that takes one step to the hook and changes nothing, unless a test says otherwise.
struct Call {
    patch: Patch,
    steps: Vec<Span>,
    stop: Stop,
    changes: Vec<(Register, u64)>,
    stores: Vec<Span>,
    return_slot: u64,
}

fn verdict(case: &Case, change: impl FnOnce(&mut Call)) -> String {
    let (patch, steps) = (Patch::new(SITE, [0; 8]), vec![Span::new(SITE, 4)]);
    let mut call = Call {
        patch,
        steps,
        stop: Stop::Left(HOOK),
        changes: vec![],
        stores: vec![],
        return_slot: 0,
    };
    change(&mut call);
    let (scene, mut before) = (Scene::new(case, &call.patch), Registers::default());
    before[case.abi.cpu().stack_pointer()] = SP.into();
    let mut after = before.clone();
    call.changes
        .iter()
        .for_each(|(register, value)| after[*register] = (*value).into());
    let executed = |span: &Span| Executed {
        span: *span,
        sp: SP,
        is_thumb: false,
    };
    let store = |span: &Span| MemoryAccess {
        step: 0,
        span: *span,
        is_store: true,
        value: 0,
    };
    named(oracle::judge(
        &scene,
        &Execution {
            entry: scene.entries().last().unwrap(),
            state: 0,
            before: &before,
            after: &after,
            stack_word: (0, call.return_slot),
            steps: &Vec::from_iter(call.steps.iter().map(executed)),
            accesses: &Vec::from_iter(call.stores.iter().map(store)),
            stop: call.stop,
        },
    ))
}

#[test]
fn writes_stay_in_the_function_or_in_the_sled() {
    let plain = case(
        ELF_V2,
        json!({"site_len": 32, "hook_local_entry": 8, "hook_sled": 20}),
    );
    for (address, len, expected) in [
        (SITE, 32, ""),
        (SITE, 33, "overrun past-the-end"),
        (SITE - 1, 4, "overrun elsewhere"),
        (SITE + 48, 4, "overrun elsewhere"),
        (SITE, 0, "false-success nothing-written"),
        (HOOK + 8, 20, "false-success nothing-written"),
        (HOOK + 8, 21, "overrun elsewhere"),
    ] {
        let patch = Patch::new(address, vec![0; len]);
        let scene = Scene::new(&plain, &patch);
        assert_eq!(
            named(
                oracle::inspect(&scene)
                    .into_iter()
                    .chain(oracle::false_success(&scene))
            ),
            expected
        );
    }
    let guarded = case(X86, json!({"cet": true}));
    let inspect = |bytes: [u8; 4]| {
        named(oracle::inspect(&Scene::new(
            &guarded,
            &Patch::new(SITE, bytes),
        )))
    };
    assert_eq!(
        [[0xf3, 0x0f, 0x1e, 0xfa], [0x90; 4]].map(inspect),
        ["", "landing-pad-site no-pad"]
    );
}

#[test]
fn control_arrives_at_an_entry_of_the_hook() {
    let case = case(ELF_V2, json!({"hook_local_entry": 8, "hook_sled": 20}));
    for (stop, cause) in [
        (Stop::Left(HOOK + 4), "other-address"),
        (Stop::Left(SITE + 4), "cut-short"),
        (Stop::BadAccess(0), "fault"),
        (Stop::Endless, "loop"),
        (Stop::Exception, "invalid-instruction"),
    ] {
        assert_eq!(
            verdict(&case, |call| call.stop = stop),
            format!("wrong-target {cause}")
        );
    }
    let falls_off = |call: &mut Call| {
        (call.steps, call.stop) = (vec![Span::new(SITE, 8)], Stop::Left(SITE + 8))
    };
    assert_eq!(
        verdict(&case, falls_off),
        "wrong-target runs-unpatched-code"
    );
    assert_eq!(
        [HOOK, HOOK + 8].map(|entry| verdict(&case, |call| call.stop = Stop::Left(entry))),
        ["", ""]
    );
    let through_sled = |end| {
        verdict(&case, |call| {
            (call.patch, call.stop) = (call.patch.clone().and(HOOK + 8, [0; 20]), Stop::Left(end));
            call.steps.push(Span::new(HOOK + 8, 4));
        })
    };
    assert_eq!(
        [HOOK + 28, HOOK + 64].map(through_sled),
        ["", "wrong-target leaves-the-sled"]
    );
}

#[test]
fn the_callers_state_survives() {
    let [x86, arm] = [X86, "aapcs64"].map(|abi| case(abi, json!({})));
    for (case, register, value, expected) in [
        (&x86, 0, 0x100, ""),
        (&x86, 0, 1, "argument-clobber al"),
        (&x86, 3, 1, "callee-saved-clobber rbx"),
        (&x86, 4, SP - 8, "stack-pointer moved"),
        (&arm, 30, 1, "return-address changed"),
    ] {
        assert_eq!(
            verdict(case, |call| call
                .changes
                .push((Register::General(register), value))),
            expected
        );
    }
    assert_eq!(
        verdict(&x86, |call| call.return_slot = 1),
        "return-address changed"
    );
    for (case, last_free) in [(&x86, SP + 7), (&arm, SP - 1)] {
        let store = |address| verdict(case, |call| call.stores.push(Span::new(address, 1)));
        assert_eq!(
            [last_free, last_free + 1].map(store),
            ["", "caller-stack-write above-sp"]
        );
    }
}

#[test]
fn cet_needs_a_pad_and_a_matching_call() {
    let run = |hook_prologue: &str, code: &[&[u8]]| {
        verdict(
            &case(X86, json!({"cet": true, "hook_prologue": hook_prologue})),
            |call| {
                let lens = code.iter().map(|instruction| instruction.len() as u64);
                call.steps = lens
                    .scan(SITE, |next, len| {
                        Some(Span::new(std::mem::replace(next, *next + len), len))
                    })
                    .collect();
                call.patch = Patch::new(SITE, code.concat());
            },
        )
    };
    let (indirect, call, ret): (&[u8], &[u8], &[u8]) =
        (&[0x41, 0xff, 0xe3], &[0xe8, 3, 0, 0, 0], &[0xc3]);
    assert_eq!(
        [run("f30f1efa", &[indirect]), run("90", &[indirect])],
        ["", "landing-pad-hook refused"]
    );
    assert_eq!(
        [run("f30f1efa", &[ret]), run("f30f1efa", &[call, ret])],
        ["shadow-stack unmatched-return"; 2]
    );
    let returns_after_its_call = |own: &mut Call| {
        own.patch = Patch::new(SITE, [call, indirect, ret].concat());
        own.steps = vec![
            Span::new(SITE, 5),
            Span::new(SITE + 8, 1),
            Span::new(SITE + 5, 3),
        ];
    };
    assert_eq!(
        verdict(
            &case(X86, json!({"cet": true, "hook_prologue": "f30f1efa"})),
            returns_after_its_call
        ),
        ""
    );
}

#[test]
fn each_entry_of_a_powerpc_hook_gets_its_register() {
    let two = case(
        ELF_V2,
        json!({"hook_toc": "0x5000", "hook_global_entry": true, "hook_local_entry": 8}),
    );
    let one = case(ELF_V2, json!({"hook_toc": "0x5000"}));
    for (case, entry, (register, value), expected) in [
        (&two, HOOK, (12, HOOK), ""),
        (&two, HOOK, (2, 0x5000), "r12-global-entry r12"),
        (&two, HOOK + 8, (2, 0x5000), ""),
        (&two, HOOK + 8, (12, HOOK), "toc not-set"),
        (&one, HOOK, (2, 0x5000), ""),
        (&one, HOOK, (2, 0x6000), "toc wrong-value"),
    ] {
        let enter = |call: &mut Call| {
            (call.stop, call.changes) = (
                Stop::Left(entry),
                vec![(Register::General(register), value)],
            )
        };
        assert_eq!(verdict(case, enter), expected);
    }
}

#[test]
fn an_ending_is_compared_by_what_the_abi_names() {
    let (case, patch) = (
        case(X86, json!({"hook_local_entry": 8, "hook_sled": 20})),
        Patch::new(SITE, [0]),
    );
    let scene = Scene::new(&case, &patch);
    let ending = |stop, rax| {
        let mut registers = Registers::default();
        registers[Register::General(0)] = rax;
        Ending::new(&scene, stop, &registers)
    };
    assert_eq!(
        [0, 8, 28, 20].map(|offset| ending(Stop::Left(HOOK + offset), 0).reaches_hook(&scene)),
        [true, true, true, false]
    );
    assert_eq!(
        (ending(Stop::Left(0), 0x100), ending(Stop::Endless, 1)),
        (ending(Stop::Left(0), 0), ending(Stop::Endless, 0))
    );
    for (stop, expected) in [
        (Stop::Left(0), "it ends with a wrong al"),
        (Stop::Left(HOOK), "it reaches the hook"),
        (Stop::Left(9), "it goes to 0x9"),
    ] {
        let breach = oracle::breach(
            &understudy_model::patch::rules::TORN_PATCH,
            understudy_model::patch::Flaw::HalfWritten,
            None,
            "it".into(),
        );
        assert_eq!(
            ending(stop, 1)
                .blame(&scene, &[ending(Stop::Left(0), 0)], breach)
                .text,
            expected
        );
    }
}
