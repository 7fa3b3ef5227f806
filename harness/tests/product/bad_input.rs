//! Bad input gives one message that names the cause, and status 2.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, repository};

fn vector(changes: Value) -> Value {
    let mut vector = json!({"name": "v", "abi": "x86_64-sysv", "site": "0x1000", "hook": "0x2000", "patch": "e9fb0f0000"});
    vector
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    vector
}

#[test]
fn unknown_names() {
    let sandbox = Sandbox::new();
    sandbox.refuses(&["check", "bitfields"], "unknown suite `bitfields`");
    sandbox.refuses(
        &["check", "--subject", "libbfp"],
        "unknown subject `libbfp`",
    );
    sandbox.refuses(
        &["check", "patch", "--subject", "libbpf"],
        "belongs to suite bitfield, not to patch",
    );
    sandbox.refuses(
        &["check", "patch", "bitfield", "--subject", "aya"],
        "none of the subjects belongs to suite patch",
    );
    sandbox.refuses(
        &["check", "--subject", "libbpf@0.1"],
        "unknown version `0.1`",
    );
    sandbox.refuses(&["check", "--subject", "reference@1"], "takes no version");
    sandbox.refuses(
        &["check", "--subject", "libbpf=missing"],
        "must name a libbpf source tree",
    );
    sandbox.refuses(&["check", "--cases", "0"], "--cases");
    sandbox.refuses(&["setup", "nothing"], "unknown subject `nothing`");
    sandbox.refuses(&["explain", "nothing"], "unknown rule `nothing`");
}

#[test]
fn a_folder_that_is_not_the_subjects_source() {
    let sandbox = Sandbox::new();
    for name in ["libbpf", "aya", "cilium-ebpf", "openmpi"] {
        sandbox.refuses(&["check", "--subject", &format!("{name}=.")], "this is n");
    }
}

#[test]
fn files_that_are_not_json_of_the_right_kind() {
    let sandbox = Sandbox::new();
    let deep = "[".repeat(100_000);
    for (command, limit) in [
        (&["patch", "verify"][..], "64 MiB"),
        (&["replay"], "64 MiB"),
        (&["check", "--baseline"], "512 MiB"),
    ] {
        for (contents, cause) in [
            ("", "is empty"),
            ("{\"format\": 1, \"vec", "EOF"),
            ("\x7fELF", "line 1"),
            ("{\"format\": 2}", "has format 2"),
            ("{\"format\": 1} {}", "trailing characters"),
            ("{\"format\": 1}", "missing field"),
            (&deep, "is not a"),
        ] {
            sandbox.refuses(
                &[command, &[sandbox.write("input", contents)]].concat(),
                cause,
            );
        }
        sandbox.refuses(&[command, &["missing"]].concat(), "missing: No such file");
        sandbox.refuses(
            &[command, &["/dev/zero"]].concat(),
            &format!("over the limit of {limit}"),
        );
    }
}

#[test]
fn an_output_that_is_also_an_input() {
    let sandbox = Sandbox::new();
    let input = sandbox.write("input", "precious");
    for command in [
        &["patch", "verify"][..],
        &["replay"],
        &["bitfield", "scan"],
        &["check", "--baseline"],
    ] {
        sandbox.refuses(
            &[command, &[input, "--output", "./input"]].concat(),
            "would overwrite this input",
        );
    }
    assert_eq!(std::fs::read(sandbox.path(input)).unwrap(), b"precious");
}

#[test]
fn vectors_that_make_no_sense() {
    let sandbox = Sandbox::new();
    let refuses = |vectors: Value, cause| {
        sandbox.refuses(
            &[
                "patch",
                "verify",
                sandbox.write(
                    "v.json",
                    json!({"format": 1, "vectors": vectors}).to_string(),
                ),
            ],
            cause,
        )
    };
    for (changes, cause) in [
        (json!({"abi": "mips"}), "vectors[0].abi: unknown ABI `mips`"),
        (
            json!({"patch": "e9f"}),
            "vectors[0].patch: `e9f` has an odd number of hex digits",
        ),
        (json!({"patch": "e9fg"}), "'g' is not a hex digit"),
        (json!({"patch": ""}), "`patch` is empty"),
        (
            json!({"patch": "90".repeat(70_000)}),
            "over the limit of 65536 bytes",
        ),
        (json!({"site": "1000"}), "could be hex or decimal"),
        (
            json!({"site": "0xfffffffffffffffe"}),
            "do not fit the address space",
        ),
        (
            json!({"abi": "i386-sysv", "hook": "0x100000000"}),
            "do not fit the address space",
        ),
        (
            json!({"abi": "aapcs64", "site": "0x1001"}),
            "is not aligned",
        ),
        (json!({"hook": "0x1002"}), "lies inside the patch"),
        (json!({"expected": ["overun"]}), "unknown rule `overun`"),
        (
            json!({"context": {"site_length": 4}}),
            "unknown field `site_length`",
        ),
        (json!({"site_len": 4}), "unknown field `site_len`"),
        (
            json!({"context": {"bti": true}}),
            "`bti` has no meaning under x86_64-sysv",
        ),
        (json!({"context": {"site_len": -1}}), "context.site_len"),
    ] {
        refuses(json!([vector(changes)]), cause);
    }
    refuses(json!([]), "it has 0 vectors");
    refuses(json!([vector(json!({})), vector(json!({}))]), "same name");
}

#[test]
fn saved_cases_that_were_edited_badly() {
    let sandbox = Sandbox::new();
    let original: Value = serde_json::from_slice(
        &std::fs::read(repository().join("corpora/bitfield/aya-unit-past-end.json")).unwrap(),
    )
    .unwrap();
    for (place, value, cause) in [
        ("/suite", json!("bitfields"), "unknown suite `bitfields`"),
        ("/rule", json!("overread"), "unknown rule `overread`"),
        ("/spec", json!("nobody"), "unknown subject `nobody`"),
        ("/case/target/types", json!([]), "must be a named struct"),
        (
            "/case/target/types/1/record/members/0/of",
            json!(1),
            "not before it",
        ),
        (
            "/case/target/types/1/record/members/0/bit_width",
            json!(0),
            "has 0 bits",
        ),
        ("/case/target/types/1/record/size", json!(0), "lies outside"),
        (
            "/case/target/path",
            json!([0, 0]),
            "does not lead to a named member",
        ),
    ] {
        let mut edited = original.clone();
        *edited.pointer_mut(place).unwrap() = value;
        sandbox.refuses(
            &["replay", sandbox.write("case.json", edited.to_string())],
            cause,
        );
    }
}

#[test]
fn files_that_are_not_btf() {
    let sandbox = Sandbox::new();
    let btf = understudy::internal::cases::<understudy::bitfield::Bitfield>(0, Some(1))
        .next()
        .unwrap();
    let (raw, elf) = (btf.target_btf(), understudy::bitfield::program_object(&btf));
    let cyclic = [
        understudy::ByteOrder::Little.words(&[0x1_eb9f, 24, 0, 12, 12, 1, 0, 8 << 24, 1]),
        vec![0],
    ]
    .concat();
    for (contents, cause) in [
        (&[][..], "is empty"),
        (b"hello", "neither raw BTF nor an ELF"),
        (&raw[..raw.len() - 1], "truncated"),
        (&raw[..3], "truncated"),
        (&elf[..elf.len() / 2], "truncated"),
        (&cyclic, "cyclic"),
    ] {
        sandbox.refuses(
            &["bitfield", "scan", sandbox.write("input", contents)],
            cause,
        );
    }
    sandbox.refuses(&["bitfield", "scan", "/bin/sh"], "no .BTF section");
    sandbox.refuses(&["bitfield", "scan", "/dev/zero"], "neither raw BTF");
    sandbox.refuses(&["bitfield", "scan", "."], "./input: the BTF is cyclic");
    Sandbox::new().refuses(&["bitfield", "scan", "."], "the folder has no kernel");
}
