use understudy_model::cgroup::contract::Function::{self, *};
use understudy_model::cgroup::contract::{Circumstances, Returned, Truth, judge};

/// A word for each moment: `-` for no cgroup, digits for members, `a` and `b` for the death of 1 and 2, and `=`
/// before the limit. After them, `!` is a disturbance and `eN` an errno.
fn circumstances(story: &str) -> Circumstances {
    let mut around = Circumstances::default();
    for word in story.split(' ') {
        let (state, limit) = word.split_once('=').unwrap_or((word, "max"));
        match word.strip_prefix('e') {
            Some(errno) => around.errnos.push(errno.parse().unwrap()),
            None if word == "!" => around.is_disturbed = true,
            None => around.truths.push(Truth {
                exists: !state.contains('-'),
                members: state
                    .chars()
                    .filter_map(|pid| Some(pid.to_digit(10)? as _))
                    .collect(),
                alive: [(1, 'a'), (2, 'b')]
                    .into_iter()
                    .filter(|(_, end)| !state.contains(*end))
                    .map(|(pid, _)| pid)
                    .collect(),
                limit: Some(format!("{limit}\n")),
            }),
        }
    }
    around
}

#[track_caller]
fn expect(function: &Function, status: i64, values: &[u64], stories: &[(&str, &str)]) {
    for (story, expected) in stories {
        let found = judge(
            function,
            &Returned {
                status,
                values: values.into(),
            },
            &circumstances(story),
        );
        assert_eq!(
            crate::named(found).replace(&format!(" {}", function.name()), " "),
            *expected,
            "{story}"
        );
    }
}

#[test]
fn success_must_have_been_true_at_some_moment() {
    expect(
        &Instantiate,
        0,
        &[],
        &[
            ("- . -", ""),
            ("- -", "false-created "),
            (". e14", "null-path "),
        ],
    );
    expect(
        &Delete,
        0,
        &[],
        &[
            (". - .", ""),
            (".", "false-deleted "),
            (". e16", "false-deleted -after-error"),
        ],
    );
    expect(
        &Move(1),
        0,
        &[],
        &[
            (". 1 .", ""),
            (". a", ""),
            ("a a", "false-moved "),
            (". 2", "false-moved "),
        ],
    );
    expect(
        &AddPids(vec![1, 2]),
        0,
        &[],
        &[(". 1 2", ""), (". 1", "false-moved ")],
    );
    expect(
        &WaitMoved(1),
        0,
        &[],
        &[("1 . 1", ""), ("1 12", "false-moved ")],
    );
    assert_eq!(Lock.name(), "lock");
    expect(&Lock, 0, &[], &[(".", "")]);
    expect(&Lock, 5, &[], &[(".", "stray-status ")]);
}

#[test]
fn what_is_read_or_written_must_have_been_there() {
    let invented = [("1 12", ""), ("1", "wrong-contents -invented"), ("1 !", "")];
    expect(&GetPids, 0, &[1, 2], &invented);
    expect(
        &GetPids,
        0,
        &[1],
        &[
            ("1", ""),
            ("12 1", ""),
            ("12 12", "wrong-contents -missing"),
        ],
    );
    expect(&GetPids, 0, &[1, 1], &[("1", "wrong-contents -twice")]);
    let five = [(". =5", ""), (". =6", "wrong-contents ")];
    expect(&SetText("5".into()), 0, &[], &five);
    expect(&SetNumber(5), 0, &[], &five);
    expect(&GetText, 0, &[b'5', b'\n'].map(u64::from), &five);
    expect(
        &GetNumber,
        0,
        &[5],
        &[
            ("=5", ""),
            ("=6", "wrong-contents "),
            (".", "wrong-contents -of-max"),
        ],
    );
    expect(
        &GetNumber,
        0,
        &[u64::MAX],
        &[(".", ""), ("=6", "wrong-contents ")],
    );
}

#[test]
fn failure_needs_a_reason() {
    let needless = "needless-failure -undisturbed";
    let done = "needless-failure -already-done";
    expect(
        &Delete,
        -1,
        &[],
        &[
            (".", needless),
            ("1", ""),
            (". !", ""),
            (". e12", ""),
            (". e24", ""),
        ],
    );
    expect(
        &Delete,
        -1,
        &[],
        &[("1 - - !", done), ("1 1 - !", ""), ("- -", "")],
    );
    expect(&Move(1), -1, &[], &[(".", needless), ("a", ""), ("-", "")]);
    expect(&WaitMoved(1), -1, &[], &[(".", needless), ("1", "")]);
    expect(&GetNumber, -1, &[], &[("=5", needless), (".", "")]);
    expect(&Unlock, -1, &[], &[(".", "")]);
    for (function, expected) in [
        (SetNumber(1 << 22), needless),
        (SetNumber((1 << 22) + 1), ""),
        (GetText, needless),
    ] {
        expect(&function, -1, &[], &[(".", expected)]);
    }
    for (text, expected) in [("max", needless), ("7", needless), ("x", "")] {
        expect(&SetText(text.into()), -1, &[], &[(".", expected)]);
    }
    expect(
        &AddPids(vec![1, 2]),
        -1,
        &[],
        &[
            ("a", "unmoved-rest "),
            ("a 2a", ""),
            ("a -a", ""),
            ("ab", ""),
        ],
    );
}
