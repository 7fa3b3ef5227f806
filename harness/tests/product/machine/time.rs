//! Clocks, timers, signals and all else that a program can see.

use std::collections::BTreeSet;
use std::io::Write;

use super::shell;
use crate::sandbox::{Sandbox, places};

#[test]
fn calls_wait_and_restart_as_they_do_on_linux() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("waits", &[]);
    // The host's own kernel is the judge of what the program expects.
    sandbox.tool(&program, &[]).exits(0);
    sandbox.run(&["cgroup", "run", "--", &program]).exits(0);
    // Now each beat is a minute, and every time must be exact.
    sandbox.explore(0, &["--faults", "none"], &["env", "VIRTUAL=1", &program]);
}

#[test]
fn a_computation_takes_no_virtual_time() {
    let script = "test -d $C; timeout 1 /usr/bin/python3 -c 'sum(range(10**7))'";
    Sandbox::new().explore(0, &["--faults", "none"], &shell(script));
}

#[test]
fn a_wait_on_a_descriptor_times_out_before_a_late_kill() {
    let wait = "import select\nfile = open('/sys/fs/cgroup/job/cgroup.events')\nevents = select.poll()\n\
        events.register(file, select.POLLPRI)\nopen('/sys/fs/cgroup/job/cgroup.kill', 'w').write('1')\n\
        if 'populated 1' in file.read() and not events.poll(int(__import__('sys').argv[1])): exit(1)";
    let setup = "cd /sys/fs/cgroup; mkdir job; sleep 1000 & echo $! >job/cgroup.procs";
    let explore = |status, timeout| {
        Sandbox::new().explore(
            status,
            &["--faults", "lag", "--setup", setup],
            &["/usr/bin/python3", "-c", wait, timeout],
        )
    };
    assert_eq!(
        places(&explore(1, "100")),
        ["exit-status: lag at write cgroup.kill"]
    );
    explore(0, "1000");
}

#[test]
fn pids_dates_addresses_and_random_bytes_are_the_same_in_every_run() {
    let sandbox = Sandbox::new();
    let facts = "$$ $(sh -c 'echo $$') $(date +%s%N) $(od -An -N8 -x /dev/urandom) $(grep -m1 heap /proc/self/maps | cut -d' ' -f1)";
    let script = format!("facts=\"{facts}\"; mkdir $C/a; echo $facts >>log");
    for jobs in ["1", "2"] {
        sandbox.explore(0, &["--faults", "none", "--jobs", jobs], &shell(&script));
    }
    let log = sandbox.read("log");
    assert!(
        log.lines().count() >= 4 && BTreeSet::from_iter(log.lines()).len() == 1,
        "{log}"
    );
}

#[test]
fn a_wait_on_something_outside_is_reported() {
    let sandbox = Sandbox::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let script = format!("test -d /sys/fs/cgroup; read -t $0 </dev/tcp/127.0.0.1/{port}");

    // Nobody answers yet, and that is no fault of the program's.
    let run = sandbox.explore(3, &["--faults", "none"], &["bash", "-c", &script, "0.1"]);
    assert!(
        run.to_string().contains("outside") && places(&run).is_empty(),
        "{run}"
    );

    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            std::thread::sleep(std::time::Duration::from_millis(300));
            _ = client.write_all(b"\n");
        }
    });
    let run = sandbox.explore(0, &["--faults", "none"], &["bash", "-c", &script, "600"]);
    assert!(run["warnings"].to_string().contains("outside"), "{run}");
}
