//! Bad keys, bad plug-ins and bad policies.

use super::*;
use rt_core::{Cause, Error};

#[test]
fn a_bad_name_or_key_is_refused_with_what_would_do() {
    for (text, words) in [
        ("fifo", "\"fifo\": the policies are direct, priority, fair, edf, partition, random"),
        ("", "no scheduling policy \"\""),
        ("direct:window=1", "has no keys"),
        (
            "priority:windo=1",
            "the keys are deadline, limit, linger, patience, priority, suspend, weight, window",
        ),
        (
            "priority:window=0",
            "\"priority\" cannot start: window is \"0\", but must be a whole number above 0",
        ),
        ("priority:window", "not of the form key=value"),
        ("priority:window=1,window=2", "given twice"),
        ("fair:weight.1=0", "weight.1 is \"0\""),
        ("fair:weight.first=2", "must end in a stream's number, high, normal or low"),
        ("edf:deadline=5", "ns, us, ms or s"),
        ("edf:deadline=NaNs", "ns, us, ms or s"),
        ("edf:deadline=1e30s", "at most a year"),
        ("partition:units.1=9-3", "a range such as 0-15"),
        ("random:seed=\u{1b}[2J", "\"\\u{1b}[2J\""),
    ] {
        let error = Scheduler::named(text).err().unwrap().to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
    for name in Scheduler::NAMES {
        assert_eq!(Scheduler::named(name).unwrap().name(), name);
    }
}

#[test]
fn a_path_is_told_from_a_name_and_from_its_keys() {
    for (text, split) in [
        ("fair:weight=1", None),
        ("fair:log=/tmp/a.so", None),
        ("mine.so", Some(("mine.so", ""))),
        ("./mine:a=1,b=x:y=2", Some(("./mine", "a=1,b=x:y=2"))),
        ("/12:30/a=b/mine.so:log=/tmp/x", Some(("/12:30/a=b/mine.so", "log=/tmp/x"))),
    ] {
        assert_eq!(plugin::split_path(text), split);
    }
}

#[test]
fn of_a_plug_in_of_another_version_only_the_version_is_read() {
    static VERSION: u32 = plugin::VERSION + 1;
    let parsed = unsafe { Scheduler::parse("./new.so", |_| Ok((&raw const VERSION).cast())) };
    let error = parsed.err().unwrap().to_string();
    assert!(
        error.ends_with(
            "\"./new.so\" was built for version 2 of the interface, and this is version 1"
        )
    );
}

#[test]
fn a_runtime_takes_one_policy_and_only_before_it_is_used() {
    let fair = || Scheduler::named("fair").unwrap();
    let runtime = runtime_on(&SimHost::default()).unwrap();
    runtime.schedule(fair()).unwrap();
    assert!(matches!(runtime.schedule(fair()), Err(Error::Invalid(_))));
    let rig = Rig::of("gfx1100");
    assert!(matches!(rig.runtime.schedule(fair()), Err(Error::Invalid(_))));
    assert!(matches!(rig.runtime.observe(Arc::<Log>::default()), Err(Error::Invalid(_))));
}

/// What the runtime fails with when a program under `scheduler` does `wait` for one kernel.
fn report(
    scheduler: Scheduler,
    gpus: &str,
    wait: fn(&Stream) -> rt_core::Result<()>,
) -> &'static str {
    let (rig, _) = under(scheduler, config(gpus, None));
    let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
    rig.store(&stream, out.address(), 1);
    match wait(&stream) {
        Err(Error::Failed(failure)) if let Cause::Policy(report) = failure.cause => report,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_policy_that_holds_work_for_ever_is_named() {
    let poll = |stream: &Stream| loop {
        assert!(!stream.is_idle()?);
    };
    let dither = |gpu: &mut dyn Gpu| gpu.wake_at(gpu.now() + Duration::from_micros(500));
    let suspend = |gpu: &mut dyn Gpu| {
        gpu.ready()
            .iter()
            .for_each(|work| _ = gpu.set_suspended(work.queue, true) && gpu.release(work.id))
    };
    let held = "the scheduling policy \"mine\" has held \"store\" of stream 1 for";
    assert!(report(deciding("", |_| ()), "gfx1100", Stream::synchronize).starts_with(held));
    assert!(report(deciding("limit=2ms", |_| ()), "gfx1100", poll).starts_with(held));
    assert!(
        report(deciding("limit=20ms", dither), "gfx1100", Stream::synchronize).starts_with(held)
    );
    let suspended = report(deciding("", suspend), "gfx1100", Stream::synchronize);
    assert!(suspended.contains("\"mine\" has kept GPU 0 AQL queue 0 suspended"), "{suspended}");
}

#[test]
fn a_mask_under_which_no_kernel_could_run_is_named() {
    let confined = |units| Scheduler::named(&format!("partition:units={units}")).unwrap();
    let none = report(confined("500-501"), "gfx1100", Stream::synchronize);
    assert!(none.contains("\"partition\" set a mask with none of the GPU's 96 units"), "{none}");
    assert!(report(confined("0-3"), "gfx942", Stream::synchronize).ends_with("one of its 8 XCCs"));
}

#[test]
fn holding_beside_work_that_runs_earns_one_warning() {
    let (host, printed) = (SimHost::new(config("gfx1100", None)), Arc::new(Mutex::new(Vec::new())));
    let heard = printed.clone();
    let print = move |_, text: &[u8]| heard.lock().unwrap().extend_from_slice(text);
    let options = rt_core::Options { print: Some(Box::new(print)), ..Default::default() };
    let runtime = runtime_with(&host, options).unwrap();
    let slow = deciding("limit=50us", |gpu| {
        for work in gpu.ready() {
            match work.submitted + Duration::from_millis(1) {
                due if work.stream.number == 2 && gpu.now() < due => gpu.wake_at(due),
                _ => _ = gpu.release(work.id),
            }
        }
    });
    runtime.schedule(slow).unwrap();
    let rig = Rig::with(runtime, host);
    let (busy, held) = (rig.device.stream(), rig.device.stream());
    let (out, _gate) = (rig.device.alloc::<u32>(1).unwrap(), rig.gate(&busy));
    rig.store(&held, out.address(), 1);
    held.synchronize().unwrap();
    let printed = String::from_utf8(printed.lock().unwrap().clone()).unwrap();
    assert_eq!(printed.matches("\"mine\" has held \"store\" of stream 2").count(), 1, "{printed}");
}

/// Unwinding would free signals and arguments that the GPU has been given. The test runs itself.
#[test]
fn a_panic_in_a_policy_or_an_observer_aborts() {
    use std::os::unix::process::ExitStatusExt;
    const CULPRIT: &str = "BELLPULL_TEST_CULPRIT";
    const SIGABRT: i32 = 6;
    struct Panics;
    impl Policy for Panics {
        fn decide(&mut self, _: &mut dyn Gpu) {
            panic!("the policy is wrong");
        }
    }
    impl Observer for Panics {
        fn packets(&self, _: QueueId, _: u64, _: &[u32]) {
            panic!("the observer is wrong");
        }
    }

    if let Ok(culprit) = std::env::var(CULPRIT) {
        let runtime = runtime_on(&SimHost::new(config("gfx1100", None))).unwrap();
        match &*culprit {
            "policy" => runtime.schedule(Scheduler::new("panics", "", |_| Ok(Panics)).unwrap()),
            _ => runtime.observe(Arc::new(Panics)),
        }
        .unwrap();
        return drop(runtime.device(0).unwrap().stream().upload(&[1u8]));
    }
    for culprit in ["policy", "observer"] {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        test.args(["--nocapture", "a_panic_in_a_policy_or_an_observer_aborts"]);
        let output = test.env(CULPRIT, culprit).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.signal(), Some(SIGABRT), "{said}");
        assert!(said.contains(&format!("the {culprit} is wrong")), "{said}");
    }
}
