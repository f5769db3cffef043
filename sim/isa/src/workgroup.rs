//! A workgroup in flight.

use crate::{CodeCache, Dispatch, DispatchError, Error, ErrorKind, Memory};

/// Why [`Workgroup::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Every wave has ended.
    Finished,
    /// The budget is spent.
    Preempted,
    /// Every wave that could run is in `s_sleep`: the workgroup is waiting for someone else.
    Sleeping,
    /// A wave sent `MSG_INTERRUPT`. Raise it, then run the workgroup again.
    Interrupt {
        /// The wave's M0, which holds the event id.
        data: u32,
    },
}

/// Work done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Instructions, counted once a wave.
    pub instructions: u64,
    /// Vector instructions, counted once for each active lane.
    pub lane_operations: u64,
}

/// The waves and LDS of one workgroup, which can be run a slice at a time, on any thread.
pub struct Workgroup {
    dispatch: Dispatch,
    id: [u32; 3],
}

impl Workgroup {
    /// Storage for one workgroup of `dispatch`. It is idle until [`start`](Self::start).
    pub fn new(dispatch: &Dispatch) -> Result<Self, DispatchError> {
        Ok(Self { dispatch: dispatch.clone(), id: [0; 3] })
    }

    /// Launches the workgroup `id`, whose waves take the scratch slots from `first_scratch_slot`
    /// on. Starting a finished workgroup again allocates nothing.
    pub fn start(&mut self, id: [u32; 3], first_scratch_slot: u32) {
        let _ = first_scratch_slot;
        self.id = id;
    }

    /// Runs for about `budget` instructions, shared among the waves.
    pub fn run(
        &mut self,
        code: &mut CodeCache,
        memory: &mut dyn Memory,
        budget: u64,
    ) -> Result<Status, Error> {
        let _ = (code, memory, budget);
        let kind = ErrorKind::UnknownInstruction(format!("{} code", self.dispatch.arch.name()));
        Err(Error { kind, pc: self.dispatch.entry, workgroup: self.id, wave: 0 })
    }

    /// The work done since [`new`](Self::new).
    pub fn counters(&self) -> Counters {
        Counters::default()
    }
}
