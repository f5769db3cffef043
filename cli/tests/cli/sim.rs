//! `bellpull sim` as a stand-in for the program, and the files that it shows.

use crate::{Expect, bellpull};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::{ffi::OsStrExt, process::CommandExt, process::ExitStatusExt};
use std::process::{Child, Command, Stdio};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

fn shell(script: &str) -> Command {
    bellpull(&["sim", "--", "sh", "-c", script])
}

/// Starts a script, and sends bellpull a signal once the script has printed a line.
fn signalled(command: &mut Command, signal: Signal) -> (Child, String) {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    kill_process(Pid::from_child(&child), signal).unwrap();
    (child, line)
}

#[test]
fn the_default_machine_has_one_gfx1100() {
    let out = shell(&format!("grep -h gfx_target_version {NODES}/*/properties")).prints();
    assert_eq!(out, "gfx_target_version 0\ngfx_target_version 110000\n");
}

#[test]
fn gpus_come_in_the_order_given() {
    let script = format!("grep -h gfx_target_version {NODES}/[1-9]/properties | cut -d' ' -f2");
    let gpus = ["--gpu", "GFX942", "--gpu=gfx1100:small-bar,vram=1G + gfx90a"];
    let out = bellpull(&["sim"]).args(gpus).args(["sh", "-c", &script]).prints();
    assert_eq!(out, "90402\n110000\n90010\n");
}

#[test]
fn nodes_are_character_devices_however_they_are_reached() {
    let out = shell(
        "stat -c '%F %t:%T' /dev/dri/renderD128 && stat -c %F - < /dev/kfd
         cd /dev && stat -c %F ./kfd && find /dev/dri -type d && ls -l /dev/dri > /dev/null
         realpath /dev/dri/../kfd && test -w /dev/kfd && ! test -e /dev/dri/renderD129",
    )
    .prints();
    let device = "character special file";
    assert_eq!(out, format!("{device} e2:80\n{device}\n{device}\n/dev/dri\n/dev/kfd\n"));
}

#[test]
fn the_topology_is_read_only() {
    shell(&format!("echo 1 > {NODES}/1/gpu_id")).fails_with(2, "Permission denied");
}

#[test]
fn arguments_reach_the_program_untouched() {
    let mut command = bellpull(&["sim", "printf", "[%s]", "--gpu", "", "a b", "--", "--help"]);
    let out = command.arg(OsStr::from_bytes(b"\xff")).output().unwrap().stdout;
    assert_eq!(out, b"[--gpu][][a b][--][--help][\xff]");
}

#[test]
fn the_program_inherits_no_descriptor_or_blocked_signal_of_ours() {
    let script = "ls /proc/self/fd; grep SigBlk /proc/self/status";
    assert_eq!(
        shell(script).prints(),
        Command::new("/bin/sh").env("PATH", "/usr/bin:/bin").args(["-c", script]).prints()
    );
}

#[test]
fn the_programs_end_is_ours() {
    shell("exit 42").ends_with(42);
    assert_eq!(shell("kill -PIPE $$").status().unwrap().signal(), Some(libc::SIGPIPE));
}

#[test]
fn signals_are_passed_on() {
    let script = "trap 'exit 7' TERM; echo ready; for i in $(seq 600); do sleep 0.1; done";
    assert_eq!(signalled(&mut shell(script), Signal::TERM).0.wait().unwrap().code(), Some(7));
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let script = r#"trap '' HUP; exec "$0" sim /bin/sh -c 'kill -HUP $$; echo alive'"#;
    let out = Command::new("/bin/sh").args(["-c", script, env!("CARGO_BIN_EXE_bellpull")]).prints();
    assert_eq!(out, "alive\n");
}

#[test]
fn the_program_does_not_outlive_a_killed_simulator() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = shell("echo ready; read line; echo survived");
    let (mut child, _) =
        signalled(command.env("TMPDIR", folder.path()).stdin(Stdio::piped()), Signal::KILL);
    let mut rest = String::new();
    child.stdout.take().unwrap().read_to_string(&mut rest).unwrap();
    assert_eq!((rest.as_str(), child.wait().unwrap().signal()), ("", Some(libc::SIGKILL)));
}

#[test]
fn orphans_are_served_to_their_end() {
    let (out, _) = shell("(sleep 0.1; ls /dev/dri) & exit 3").ends_with(3);
    assert!(out.contains("renderD128"), "{out}");
}

#[test]
fn a_lingering_orphan_is_named_and_gets_our_signals() {
    let mut command = Command::new("/bin/sh");
    let script = r#"exec "$0" sim /bin/sh -c '/bin/sleep 60 & exit 3' 2>&1"#;
    command.args(["-c", script, env!("CARGO_BIN_EXE_bellpull")]);
    let (mut child, line) = signalled(&mut command, Signal::TERM);
    assert!(line.contains("waiting for what the program left running: "), "{line}");
    assert_eq!(child.wait().unwrap().code(), Some(3));
}

#[test]
fn nothing_is_left_behind() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = bellpull(&["run", "--sim=gfx1100", "sh", "-c", "echo ready; exec sleep 60"]);
    let status = signalled(command.env("TMPDIR", folder.path()), Signal::TERM).0.wait().unwrap();
    assert_eq!(status.signal(), Some(libc::SIGTERM));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn bad_input_is_named() {
    bellpull(&["sim"]).fails_with(2, "<PROGRAM>");
    bellpull(&["sim", "--gpu", "gfx803", "true"]).fails_with(2, "the simulator has gfx");
    bellpull(&["sim", "--gpu", "gfx942:fast", "true"]).fails_with(2, "unknown GPU option \"fast\"");
    bellpull(&["sim", "--harsh", "true", "true"]).fails_with(2, "--harsh <SEED>");
    bellpull(&["sim", "--waive", "Z9", "true"]).fails_with(2, "\"Z9\" is not a rule");
    bellpull(&["sim", "--driver", "1.99", "true"]).fails_with(125, "not 1.99");
    bellpull(&["sim", "--record", "/", "true"]).fails_with(1, "cannot write \"/\"");
    bellpull(&["sim", "no-such-program"]).fails_with(127, "cannot run \"no-such-program\"");
    bellpull(&["sim", "/dev/null"]).fails_with(126, "Permission denied");
    shell("true").env("TMPDIR", "/no/such/folder").fails_with(125, "temporary folder");
}

#[test]
fn nesting_is_refused_with_the_reason() {
    bellpull(&["sim", env!("CARGO_BIN_EXE_bellpull"), "sim", "true"])
        .fails_with(125, "inside another");
}

#[test]
fn a_system_without_seccomp_is_named() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
    let op = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    // An older kernel answers the flags that it does not know with EINVAL.
    let mut filter = [
        op(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        op(BPF_JMP | BPF_JEQ, libc::SYS_seccomp as u32, 1),
        op(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EINVAL as u32, 0),
        op(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let mut command = shell("true");
    // SAFETY: these are plain system calls, and `program` describes `filter`.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64);
            libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &program);
            Ok(())
        });
    }
    command.fails_with(125, "Linux 5.19");
}
