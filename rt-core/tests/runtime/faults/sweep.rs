//! Fails each call that a scenario makes to the driver or the host, in turn.
//!
//! Each fault meets a new runtime. The scenario must then succeed or give the fault's error, and must
//! succeed at the next try. Unless the call was giving something back, nothing may be left over.

use super::scenarios;
use crate::{heap::LIVE_BYTES, rig::*};
use kfd::Errno;
use rt_core::{Error, Options, Result, Runtime};
use sim_device::{Faults, Injected, SimHost};

/// What a fault gives, and whether it lasts.
const MODES: [(Errno, bool); 3] =
    [(Errno::EIO, false), (Errno::ENOMEM, true), (Errno::ENOMEM, false)];

#[derive(Clone, Copy)]
struct Sweep {
    gpus: &'static str,
    scenario: fn(&Rig) -> Result<()>,
    /// Whether the runtime's start is part of what fails.
    is_cold: bool,
    has_policy: bool,
}

/// What the process holds of the driver and the host, as [`Sweep::KINDS`] names it.
type Holdings = [u64; 9];
/// Each compute queue has one.
const EVENTS: usize = 2;

fn holdings(host: &SimHost) -> Holdings {
    let usage = host.usage();
    let bytes = (usage.vram_bytes + usage.gtt_bytes) as usize;
    let (files, mappings, reservations) =
        (host.open_files(), host.cpu_mappings(), host.reservations());
    let pinned = usage.userptr_bytes as usize;
    [
        usage.buffers,
        usage.gpu_mappings,
        usage.events,
        usage.queues,
        bytes,
        pinned,
        files,
        mappings,
        reservations,
    ]
    .map(|count| count as u64)
}

struct Outcome {
    injected: Injected,
    error: Option<String>,
    /// After the next try, and then after the runtime has gone.
    held: [Holdings; 2],
    heap_bytes: isize,
}

impl Sweep {
    const KINDS: &str = "buffers, GPU mappings, events, queues, bytes, pinned bytes, files, CPU mappings, reservations";

    /// Keeps the runtime in `started` as soon as there is one, since the driver serves no second.
    fn start(&self, boot: &Boot, started: &mut Option<Runtime>) -> Result<Rig> {
        if started.is_none() {
            let options = Options { print: Some(Box::new(|_, _| ())), ..Options::default() };
            let runtime = started.insert(boot.start(options)?);
            if self.has_policy {
                runtime.schedule(scenarios::meddler())?;
            }
        }
        let runtime = started.clone().unwrap();
        let device = runtime.device(0)?;
        let module = unsafe { device.load(KERNELS) }?;
        device.stream().fill(&mut device.alloc(1)?, 0u8)?;
        Ok(Rig { module, device, runtime, host: boot.host.clone() })
    }

    fn try_twice(&self, faults: Option<Faults>) -> Outcome {
        let heap_before = LIVE_BYTES.get();
        let (host, mut started) = (SimHost::new(config(self.gpus, None)), None);
        let boot = Boot::on(&host);
        let warm = (!self.is_cold).then(|| self.start(&boot, &mut started).unwrap());
        let mut attempt = || match &warm {
            Some(rig) => (self.scenario)(rig),
            None => (self.scenario)(&self.start(&boot, &mut started)?),
        };
        host.set_faults(faults);
        let error = attempt().err();
        let injected = host.set_faults(None);
        if !matches!(error, Some(Error::Failed(_))) {
            attempt().expect("the next try");
        }

        let runtime = started.unwrap();
        _ = runtime.synchronize().and_then(|()| runtime.poll());
        runtime.trim();
        let running = holdings(&host);
        drop((warm, runtime));
        let held = [running, holdings(&host)];
        let text = error.as_ref().map(Error::to_string);
        drop((boot, host, error));
        let heap_bytes =
            LIVE_BYTES.get() - heap_before - text.as_ref().map_or(0, String::capacity) as isize;
        Outcome { injected, error: text, held, heap_bytes }
    }

    /// Returns what is wrong, if anything is.
    fn judge(&self, errno: Errno, outcome: &Outcome, usual: &Outcome) -> Option<String> {
        let error = outcome.error.as_deref().unwrap_or_default();
        let names = |errno: Errno| error.contains(&errno.to_string());
        // A program cannot go on under a policy whose decisions the driver will never carry out.
        if errno == Errno::EIO && names(errno) && error.contains("scheduling policy") {
            return None;
        }
        let is_proper = names(errno)
            || names(Errno::EMFILE)
            || (errno == Errno::ENOMEM && error.starts_with("out of memory"))
            // What could not be given back may be in the way.
            || (outcome.injected.releases > 0 && error.starts_with("reusing addresses"));
        if outcome.error.is_some() && !is_proper {
            return Some(format!("the error is {error:?}"));
        }
        let exceeds = |when: usize| {
            outcome.held[when].iter().zip(usual.held[when]).any(|(&held, usual)| held > usual)
        };
        // A stream may take another queue when a copy engine is refused, and a runtime keeps its queues.
        let has_more_queues = outcome.held[0][EVENTS] > usual.held[0][EVENTS];
        if outcome.injected.releases == 0 && ((exceeds(0) && !has_more_queues) || exceeds(1)) {
            return Some(format!(
                "{:?} are left, not {:?}, of {}",
                outcome.held,
                usual.held,
                Self::KINDS
            ));
        }
        (outcome.heap_bytes > 0)
            .then(|| format!("{} bytes of heap are left after {error:?}", outcome.heap_bytes))
    }

    fn run(self, name: &str) {
        let (mut faults, mut refusals, mut wrong) = (0, 0, Vec::new());

        let usual = self.try_twice(None);
        assert_eq!(usual.error, None);
        // A single ENOMEM differs from the others only where the runtime makes room and tries again.
        for &(errno, lasting) in &MODES[..if seeds().end > 2 { 3 } else { 2 }] {
            for after in 0.. {
                let fault = Faults { after, errno, lasting };
                let run =
                    || within_limit(&format!("{fault:?}"), move || self.try_twice(Some(fault)));
                // What the process makes only once is no leak.
                let outcome = Some(run())
                    .filter(|first| first.heap_bytes <= 0 || first.injected.releases > 0)
                    .unwrap_or_else(run);
                if outcome.injected.calls == 0 {
                    break;
                }
                (faults, refusals) = (faults + 1, refusals + u32::from(outcome.error.is_some()));
                wrong.extend(
                    self.judge(errno, &outcome, &usual).map(|why| format!("{fault:?}: {why}")),
                );
            }
        }
        println!("{name}: {faults} faults, {refusals} errors");
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        assert!(refusals > 0);
    }
}

macro_rules! sweeps {
    ($($name:ident: $scenario:ident on $gpus:literal $(, $flag:ident)*;)*) => {$(
        #[test]
        fn $name() {
            let usual = Sweep { gpus: $gpus, scenario: scenarios::$scenario, is_cold: false, has_policy: false };
            Sweep { $($flag: true,)* ..usual }.run(stringify!($name));
        }
    )*};
}

sweeps! {
    start: properties on "gfx942+gfx942", is_cold;
    start_with_a_small_bar: modules on "gfx1030,small-bar", is_cold;
    scratch: scratch on "gfx1100";
    hostcalls: hostcalls on "gfx1151";
    streams: streams on "gfx1201";
    callbacks: callbacks on "gfx1100";
    cooperation: cooperation on "gfx90a+gfx90a";
    allocations: allocations on "gfx1100";
    managed: managed on "gfx942";
    pinning: pinning on "gfx1100";
    copies: copies on "gfx950";
    linked_peers: peers on "gfx1100+gfx1100";
    unlinked_peers: peers on "gfx1100,small-bar+gfx1100,small-bar";
    pools: pools on "gfx942+gfx942";
    virtual_memory: virtual_memory on "gfx1100";
    shared_memory: shared_memory on "gfx1100+gfx1100";
    shared_events: shared_events on "gfx1100";
    textures: textures on "gfx1100";
    aql_graphs: aql_graphs on "gfx942";
    pm4_graphs: pm4_graphs on "gfx1100";
    policies: pm4_graphs on "gfx1100", has_policy, is_cold;
    raw_queues: raw_queues on "gfx1100";
}
