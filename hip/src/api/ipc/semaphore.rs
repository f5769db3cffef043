//! Semaphores that another interface, such as Vulkan, has exported.

use crate::api::{graph, stream::resolve};
use crate::handles::{Kind, Table, lock};
use crate::process::{self, current_device, process};
use crate::{Out, Result, boundary::given, report, types::*};
use core::{
    ffi::{c_int, c_uint},
    time::Duration,
};
use rt_core::ipc::{Hold, Semaphore, SemaphoreKind};
use rt_core::{Runtime, Stream};
use std::sync::{Arc, Mutex};

/// The watcher sleeps for this part of the time since a wait last began or ended, within bounds.
const NAP_DIVISOR: u32 = 8;
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// The most that one call or node takes, as for a batch of memory operations.
const MAX_STEPS: c_uint = 256;

static SEMAPHORES: Table<Semaphore> = Table::new(Kind::Semaphore);
/// The waits that streams have reached, and the signals that the driver had no memory for. One thread
/// watches them for as long as there are any.
static WAITING: Mutex<Vec<Wait>> = Mutex::new(Vec::new());

/// Signals or waits that have been checked. They keep their semaphores.
#[derive(Clone)]
pub(crate) struct Steps {
    pub are_waits: bool,
    steps: Vec<(Arc<Semaphore>, u64)>,
}

struct Wait {
    steps: Steps,
    runtime: Runtime,
    _hold: Hold,
}

/// Returns false if the step is to be tried again.
fn take_step(is_wait: bool, semaphore: &Semaphore, value: u64) -> bool {
    let outcome =
        if is_wait { semaphore.try_wait(value) } else { semaphore.signal(value).map(|()| true) };
    outcome.unwrap_or_else(|error| match error {
        rt_core::Error::Driver(error) if error.errno.is_shortage() => false,
        // Nobody is left to be given the error.
        _ => {
            report(format_args!("an external semaphore failed: {error}"));
            true
        }
    })
}

impl Wait {
    fn is_over(&mut self) -> bool {
        let Steps { are_waits, steps } = &mut self.steps;
        steps.retain(|(semaphore, value)| !take_step(*are_waits, semaphore, *value));
        steps.is_empty() || self.runtime.check().is_err()
    }

    /// It leaves the callbacks' thread, on which the signal may be due.
    fn begin(mut self) {
        if self.is_over() {
            return;
        }
        let mut waiting = lock(&WAITING);
        waiting.push(self);
        let needs_watcher = waiting.len() == 1;
        drop(waiting);
        if needs_watcher && process::spawn_thread("hip-semaphores".into(), watch).is_err() {
            watch();
        }
    }
}

fn watch() {
    let (mut count, mut slept) = (0, Duration::ZERO);
    loop {
        let mut waiting = lock(&WAITING);
        waiting.retain_mut(|wait| !wait.is_over());
        match waiting.len() {
            0 => return,
            same if same == count => {}
            other => (count, slept) = (other, Duration::ZERO),
        }
        drop(waiting);
        let nap = (slept / NAP_DIVISOR).clamp(SHORTEST_NAP, LONGEST_NAP);
        std::thread::sleep(nap);
        slept += nap;
    }
}

impl Steps {
    pub fn new(
        are_waits: bool,
        semaphores: &[hipExternalSemaphore_t],
        parameters: &[hipExternalSemaphoreSignalParams],
    ) -> Result<Self> {
        let step = |(semaphore, parameters): (
            &hipExternalSemaphore_t,
            &hipExternalSemaphoreSignalParams,
        )| {
            require!(parameters.flags == 0, "the flags must be zero");
            let semaphore = SEMAPHORES.get(semaphore.0);
            Ok((semaphore.map_err(|e| e.with_code(hipErrorInvalidValue))?, parameters.params[0]))
        };
        let steps = semaphores.iter().zip(parameters).map(step).collect::<Result<_>>()?;
        Ok(Self { are_waits, steps })
    }

    pub fn run(self, stream: &Stream) -> rt_core::Result<()> {
        let runtime = stream.device().runtime().clone();
        stream.hold(move |status, _hold| {
            if status.is_ok() {
                Wait { steps: self, runtime, _hold }.begin();
            }
        })
    }
}

impl hipExternalSemaphoreSignalNodeParams {
    /// # Safety
    ///
    /// Each array is null, or is as long as the count says and lasts for `'a`.
    pub(crate) unsafe fn lists<'a>(
        self,
    ) -> Result<(&'a [hipExternalSemaphore_t], &'a [hipExternalSemaphoreSignalParams])> {
        let Self { extSemArray: semaphores, paramsArray: parameters, numExtSems: count } = self;
        require!(!semaphores.is_null() && !parameters.is_null(), "an array is null");
        require!(count <= MAX_STEPS, "{count} semaphores are more than {MAX_STEPS}");
        // SAFETY: passed on to the caller.
        unsafe {
            use core::slice::from_raw_parts;
            Ok((
                from_raw_parts(semaphores, count as usize),
                from_raw_parts(parameters, count as usize),
            ))
        }
    }
}

/// # Safety
///
/// As for [`hipExternalSemaphoreSignalNodeParams::lists`].
unsafe fn submit(
    are_waits: bool,
    extSemArray: *const hipExternalSemaphore_t,
    paramsArray: *const hipExternalSemaphoreSignalParams,
    numExtSems: c_uint,
    stream: hipStream_t,
) -> Result {
    let stream = resolve(stream).map_err(|error| error.with_code(hipErrorInvalidValue))?;
    let lists = hipExternalSemaphoreSignalNodeParams { extSemArray, paramsArray, numExtSems };
    // SAFETY: passed on to the caller.
    unsafe {
        if stream.is_capturing() {
            return graph::capture::semaphores(&stream, are_waits, lists);
        }
        let (semaphores, parameters) = lists.lists()?;
        Ok(Steps::new(are_waits, semaphores, parameters)?.run(&stream)?)
    }
}

export!(
    /// Opens a binary or a timeline semaphore. As with external memory, the descriptor stays the
    /// caller's.
    fn hipImportExternalSemaphore(
        semaphore: Out<hipExternalSemaphore_t>,
        description: Option<&hipExternalSemaphoreHandleDesc>,
    ) -> Result {
        let (device, out) = (current_device()?, semaphore.required()?);
        let description = given(description, "the description")?;
        require!(description.flags == 0, "the flags must be zero");
        let kind = match description.r#type {
            hipExternalSemaphoreHandleTypeOpaqueFd => SemaphoreKind::Binary,
            hipExternalSemaphoreHandleTypeTimelineSemaphoreFd => SemaphoreKind::Timeline,
            _ => return Err(hipErrorInvalidValue.because("a semaphore must be a descriptor")),
        };
        // The union's first member.
        let fd = description.handle[0] as c_int;
        let semaphore =
            device.import_semaphore(kfd::Fd(fd), kind).map_err(|error| match error {
                rt_core::Error::Driver(cause) if cause.errno.is_shortage() => error.into(),
                _ => hipErrorInvalidValue
                    .because(format_args!("descriptor {fd} is no semaphore: {error}")),
            })?;
        out.write(hipExternalSemaphore_t(SEMAPHORES.insert(semaphore)?));
        Ok(())
    }

    /// Destroys a semaphore. Work and nodes that use it keep it.
    fn hipDestroyExternalSemaphore(semaphore: hipExternalSemaphore_t) -> Result {
        process()?;
        SEMAPHORES.remove(semaphore.0).map(drop).map_err(|e| e.with_code(hipErrorInvalidValue))
    }

    /// Signals semaphores once a stream's work so far has finished.
    fn hipSignalExternalSemaphoresAsync(
        semaphores: *const hipExternalSemaphore_t,
        parameters: *const hipExternalSemaphoreSignalParams,
        count: c_uint,
        stream: hipStream_t,
    ) -> Result {
        // SAFETY: the caller vouches for the arrays.
        unsafe { submit(false, semaphores, parameters, count, stream) }
    }

    /// Makes a stream's later work wait for semaphores.
    fn hipWaitExternalSemaphoresAsync(
        semaphores: *const hipExternalSemaphore_t,
        parameters: *const hipExternalSemaphoreSignalParams,
        count: c_uint,
        stream: hipStream_t,
    ) -> Result {
        // SAFETY: the caller vouches for the arrays.
        unsafe { submit(true, semaphores, parameters, count, stream) }
    }
);
